"""Hardware counters through Linux's perf_event_open."""
