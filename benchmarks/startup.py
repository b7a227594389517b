"""What flopscope adds to a program that does nothing. The target is 20 times `python -c pass`."""

import compileall
import os
import sys
from functools import partial
from pathlib import Path

from timing import interleaved, print_table, wall_seconds

import flopscope

FLOPSCOPE = Path(sys.executable).parent / "flopscope"
COMMANDS = {
    "python -c pass": [sys.executable, "-c", "pass"],
    "flopscope --version": [FLOPSCOPE, "--version"],
    "flopscope run -q true": [FLOPSCOPE, "run", "-o", os.devnull, "-q", "true"],
    "flopscope run true": [FLOPSCOPE, "run", "-o", os.devnull, "true"],
}


def main() -> None:
    # pip does this for a wheel. An editable install may never have written its byte code.
    compileall.compile_dir(Path(flopscope.__file__).parent, quiet=1)
    variants = {name: partial(wall_seconds, command) for name, command in COMMANDS.items()}
    seconds = interleaved(variants, rounds=15)
    bare = seconds["python -c pass"]
    print_table(
        ["Command", "Median", "Times `python -c pass`"],
        [
            [f"`{name}`", f"{one * 1e3:.0f} ms", f"{one / bare:.1f}"]
            for name, one in seconds.items()
        ],
    )


if __name__ == "__main__":
    main()
