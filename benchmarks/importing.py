"""Time and memory to import 100 MB of `perf stat -I` output, in each of its forms.

The targets are 15 s and 300 MB. The yardstick is Python splitting the same file into words.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import interleaved, print_table, wall_seconds

FLOPSCOPE = Path(sys.executable).parent / "flopscope"
SIZE = 100_000_000
LANES = {
    "scalar_double": 1,
    "scalar_single": 1,
    "128b_packed_double": 2,
    "128b_packed_single": 4,
    "256b_packed_double": 4,
    "256b_packed_single": 8,
    "512b_packed_double": 8,
    "512b_packed_single": 16,
}
ROWS = {
    "-x,": "{stamp:16.9f},{count},,{event},4987654,49.87,,\n",
    "plain": "{stamp:16.9f} {count:18,}      {event:<32}" + " " * 38 + "  (49.87%)\n",
    "-j": '{{"interval" : {stamp:.9f}, "counter-value" : "{count}.000000", "unit" : "", '
    '"event" : "{event}", "event-runtime" : 4987654, "pcnt-running" : 49.87, '
    '"metric-value" : 0.000000, "metric-unit" : ""}}\n',
}
SPLIT = "import sys\nfor line in open(sys.argv[1]): line.split()"


def write_intervals(path: Path, row: str) -> tuple[int, int]:
    """Returns the number of lines, and of FLOPs."""
    size = intervals = flops = 0
    with path.open("w") as file:
        while size < SIZE:
            intervals += 1
            for umask, lanes in LANES.items():
                count = intervals * 7919 * lanes % 10_000_019
                event = f"fp_arith_inst_retired.{umask}"
                size += file.write(row.format(stamp=intervals / 100, count=count, event=event))
                flops += count * lanes
    return intervals * len(LANES), flops


def measure(path: Path, row: str) -> list[object]:
    lines, flops = write_intervals(path, row)
    command = [FLOPSCOPE, "import", path, "--table", "cascadelake", "-o", path.with_suffix(".json")]
    peaks, cpu_seconds = [], []

    def import_once() -> float:
        start = time.perf_counter()
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss * 1024)
        cpu_seconds.append(usage.ru_utime + usage.ru_stime)
        return time.perf_counter() - start

    times = interleaved(
        {"import": import_once, "split": lambda: wall_seconds([sys.executable, "-c", SPLIT, path])},
        rounds=3,
    )
    report = [FLOPSCOPE, "report", "--format", "json", path.with_suffix(".json")]
    assert json.loads(subprocess.check_output(report))["total"]["flops"] == flops
    ratio = times["import"] / times["split"]
    seconds = [f"{value:.1f}" for value in (times["import"], statistics.median(cpu_seconds))]
    return [f"{lines:,}", *seconds, f"{max(peaks) / 1e6:.0f}", f"{ratio:.0f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [[f"`{n}`", *measure(Path(folder, "perf.txt"), row)] for n, row in ROWS.items()]
    print_table(["Form", "Lines", "Seconds", "CPU seconds", "Peak MB", "Times the yardstick"], rows)


if __name__ == "__main__":
    main()
