"""Workloads whose FLOP count is known, for `flopscope bench`."""
