"""Solve a dense system of 2,000 equations: 2/3 n^3 + 2 n^2, or about 5,341,333,333 FLOPs.

Run it as: flopscope run python solve.py
"""

import numpy as np

N = 2000

generator = np.random.default_rng(seed=1)
matrix = generator.random((N, N))
right_side = generator.random(N)

solution = np.linalg.solve(matrix, right_side)

print(f"largest residual: {np.abs(matrix @ solution - right_side).max():.1e}")
print(f"the textbook count for LU: {2 * N**3 / 3 + 2 * N**2:,.0f} FLOPs")
