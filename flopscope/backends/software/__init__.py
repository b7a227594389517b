"""The software counter: an exact count with no PMU. docs/software-counter.md says how it works."""

from flopscope.backends.software.backend import SoftwareBackend
from flopscope.backends.software.native import unavailable_reason

__all__ = ["SoftwareBackend", "unavailable_reason"]
