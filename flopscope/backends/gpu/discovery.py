"""Which cards a tree of processes uses, seen from outside."""

import contextlib
import os
import re

from flopscope.backends.gpu.report import Card

_CARD_FILE = re.compile(rb" (/dev/nvidia\d+)$", re.MULTILINE)


def cards_of(pid: int, *, unless_mapped: str | None = None) -> list[Card]:
    maps = _read(f"/proc/{pid}/maps")
    # Only a CUDA context maps this: not loading the driver, drawing or asking NVML.
    if b"/nvidia-uvm" not in maps or (unless_mapped and os.fsencode(unless_mapped) in maps):
        return []
    from flopscope.backends.gpu import nvml

    devices = nvml.devices().values()
    files = set(map(os.fsdecode, _CARD_FILE.findall(maps)))
    # Inside a container, NVML's pids may be the host's.
    used = [device for device in devices if pid in device.pids()]
    used = used or [device for device in devices if device.file() in files]
    return [Card(uuid=device.uuid, name=device.name) for device in used]


def family(root: int) -> list[int]:
    found = [root]
    for parent in found:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                found += map(int, _read(f"/proc/{parent}/task/{thread}/children").split())
    return found


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
