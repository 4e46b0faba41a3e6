import pytest

from tests.support.models import write_llama


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """About 20 MiB, with tensors both smaller and larger than a chunk."""
    path = tmp_path_factory.mktemp("model") / "modèle.gguf"
    return write_llama(path, layers=3, embd=512, ff=1024, vocab=10_000)
