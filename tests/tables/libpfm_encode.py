"""Prints libpfm's x86 codes for the event names on stdin, as JSON.

libpfm reads LIBPFM_FORCE_PMU once, so each PMU needs a process of its own.
"""

import ctypes
import json
import sys

USER_LEVEL = 0x8
# The user, kernel, interrupt and enable bits.
CONTROL_BITS = 0x530000

libpfm = ctypes.CDLL("libpfm.so.4")
libpfm.pfm_initialize()


def encode(name):
    codes, count = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_int()
    status = libpfm.pfm_get_event_encoding(
        name.encode(), USER_LEVEL, None, None, ctypes.byref(codes), ctypes.byref(count)
    )
    return codes[0] & ~CONTROL_BITS if status == 0 else None


json.dump({name: encode(name) for name in sys.stdin.read().split()}, sys.stdout)
