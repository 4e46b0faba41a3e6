import pytest

from loadscope._probes.linux import cgroup, files
from tests.probes.hardware import FakeNvml, KernelTree, Recording


@pytest.fixture
def recording():
    return Recording()


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    root = tmp_path / "root"
    root.mkdir()
    monkeypatch.setattr(files, "ROOT", root)
    cgroup.memory_limits.cache_clear()
    yield KernelTree(root)
    cgroup.memory_limits.cache_clear()


@pytest.fixture
def nvml(monkeypatch):
    fake = FakeNvml(monkeypatch)
    yield fake
    assert fake.open_count == 0, "NVML was not shut down as often as it was started"
