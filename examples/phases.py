"""Three phases of unlike work, for a report with something to look at.

flopscope run --bytes --retime --interval 0.1 -o phases.json python phases.py
flopscope report phases.json --format html -o phases.html
"""

import numpy as np

import flopscope

generator = np.random.default_rng(seed=1)
field = generator.random((1000, 1000))
matrix = generator.random((1500, 1500))
weights = generator.random((1000, 1000), dtype=np.float32)

with flopscope.region("smooth"):
    for _ in range(150):
        field[1:-1] = (field[:-2] + field[2:]) * 0.5

with flopscope.region("solve"):
    for _ in range(8):
        np.linalg.solve(matrix, matrix[0])

with flopscope.region("multiply"):
    for _ in range(12):
        weights @ weights
