"""A FLOPS profiler: native and normalised MFLOPS, with or without a PMU."""
