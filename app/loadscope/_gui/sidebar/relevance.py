"""Why a toggle can do nothing for the load at hand."""

from collections.abc import Sequence

from loadscope._plan.device import Device, DeviceKind, MemoryFlag

_MAPPABLE_VRAM = MemoryFlag.DEVICE_LOCAL | MemoryFlag.HOST_VISIBLE


def why_vidmem_is_idle(devices: Sequence[Device]) -> str | None:
    if not devices:
        return "no GPU takes part"
    reasons = [_why_idle_on(device) for device in devices]
    return f"{devices[0].name} {reasons[0]}" if all(reasons) else None


def _why_idle_on(device: Device) -> str | None:
    if device.kind in (DeviceKind.INTEGRATED, DeviceKind.SOFTWARE):
        return "has no video memory of its own"
    if not any(kind.flags & _MAPPABLE_VRAM == _MAPPABLE_VRAM for kind in device.memory_types):
        return "has no host-visible video memory"
    return None
