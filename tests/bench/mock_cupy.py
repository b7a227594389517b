"""Two cards made of NumPy: enough of CuPy for bench's library workloads, and no kernels."""

import contextlib
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse

CARD_BYTES = 1 << 30
# The cards on which memory was allocated.
used = set()
_current = [0]


class Array(np.ndarray):
    def get(self, order="C", out=None):
        out = np.empty(self.shape, self.dtype) if out is None else out
        out[...] = self
        return out

    def set(self, source):
        self[...] = source

    def __array_wrap__(self, array, context=None, return_scalar=False):
        """CuPy has no scalars: a sum is an array without dimensions."""
        return array.view(Array)


class OnCard:
    """An object whose functions give their arrays as `Array`s."""

    def __init__(self, real):
        self._real = real

    def __getattr__(self, name):
        found = getattr(self._real, name)

        def call(*arguments, **options):
            used.add(_current[0])
            result = found(*arguments, **options)
            if isinstance(result, np.random.Generator):
                return OnCard(result)
            return result.view(Array) if isinstance(result, np.ndarray) else result

        return call if callable(found) else OnCard(found)


class Device(contextlib.AbstractContextManager):
    mem_info = (CARD_BYTES, CARD_BYTES)

    def __init__(self, ordinal):
        self.ordinal = ordinal
        self.pci_bus_id = f"mock:{ordinal}"

    def __enter__(self):
        _current.insert(0, self.ordinal)

    def __exit__(self, *_):
        del _current[0]

    def synchronize(self):
        pass


def _properties(ordinal):
    name = f"Mock card {ordinal}".encode()
    return {"name": name, "major": 9, "minor": 0, "multiProcessorCount": 1, "l2CacheSize": 1 << 20}


def install():
    runtime = SimpleNamespace(getDeviceCount=lambda: 2, getDeviceProperties=_properties)
    cupy = OnCard(np)
    cupy.cuda = SimpleNamespace(Device=Device, runtime=runtime)
    cupy.fft = SimpleNamespace(config=SimpleNamespace(get_plan_cache=list))
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_all_blocks=lambda: None)
    cupyx = ModuleType("cupyx")
    cupyx.empty_pinned = np.empty
    cupyx.scipy = SimpleNamespace(fft=OnCard(scipy.fft), linalg=scipy.linalg, sparse=scipy.sparse)
    sys.modules.update({"cupy": cupy, "cupyx": cupyx, "cupyx.scipy": cupyx.scipy})
    sys.modules.update({f"cupyx.scipy.{name}": part for name, part in vars(cupyx.scipy).items()})
    return cupy
