"""Small facts from /proc and /sys, where a file may be missing or a process gone at any moment."""

import os


def read_text(path: str) -> str:
    """Empty where the file is missing, or is not ours to read."""
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def threads(pid: int) -> list[int]:
    try:
        return [int(tid) for tid in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def family(root: int) -> list[int]:
    """A process, then its descendants. Unlike a scan of /proc, its cost follows the tree."""
    found = [root]
    for parent in found:
        for tid in threads(parent):
            found += map(int, read_text(f"/proc/{parent}/task/{tid}/children").split())
    return found


def lists_children() -> bool:
    """False on a kernel without CONFIG_PROC_CHILDREN, where `family` finds no descendant."""
    return os.path.exists("/proc/thread-self/children")
