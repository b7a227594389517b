"""Regions in Python, with no launcher: `python least_squares.py`."""

import numpy

import flopscope

m, n = 2000, 300
random = numpy.random.default_rng(0)
a, b = random.random((m, n)), random.random(m)


@flopscope.region("solve", expected_flops=2 * n**3 / 3)
def solve(matrix, right_side):
    return numpy.linalg.solve(matrix, right_side)


with flopscope.region("least squares"):
    # NumPy sees that the product is symmetric, and does half of the textbook's work.
    with flopscope.region("normal equations", expected_flops=2 * m * n**2) as forming:
        normal, right_side = a.T @ a, a.T @ b
    x = solve(normal, right_side)

print(forming)
print(flopscope.results())
