"""Profiles to figures: totals, regions, functions and ranks. Every report renders a Summary."""

from flopscope.summary.merging import summarise, summarise_files
from flopscope.summary.rows import (
    BenchmarkRow,
    CpuRow,
    EventRow,
    FunctionRow,
    GpuRow,
    Interval,
    JobRow,
    LineRow,
    MachineRow,
    ProcessRow,
    RankRow,
    RegionRow,
    Span,
    Spread,
    Summary,
    ThreadRow,
    Work,
)

__all__ = [
    "BenchmarkRow",
    "CpuRow",
    "EventRow",
    "FunctionRow",
    "GpuRow",
    "Interval",
    "JobRow",
    "LineRow",
    "MachineRow",
    "ProcessRow",
    "RankRow",
    "RegionRow",
    "Span",
    "Spread",
    "Summary",
    "ThreadRow",
    "Work",
    "summarise",
    "summarise_files",
]
