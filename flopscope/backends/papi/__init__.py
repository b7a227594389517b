"""Hardware counters through PAPI."""
