"""What a table holds."""

from typing import Literal

from msgspec import Struct

# Strongest first.
Quality = Literal[
    "exact", "measured", "scaled", "upper_bound", "estimated", "partial", "unavailable"
]
Precision = Literal["fp64", "fp32", "fp16", "bf16", "tf32", "fp8", "fp80", "unknown"]
Operation = Literal["add", "mul", "fma", "div", "sqrt", "other", "unknown"]
Width = Literal["scalar", "64", "128", "256", "512", "matrix", "unknown"]


class Table(Struct, kw_only=True, omit_defaults=True):
    """One microarchitecture, with its inheritance resolved."""

    name: str
