"""Library code, whose figures on the card it prints. Usage: libraries.py NAME ROUNDS"""

import sys

import msgspec

import flopscope
from flopscope.analysis.summary.merging import summarise


def conjugate_gradients():
    import cupy
    from cupyx.scipy import sparse

    side = 1500
    size = side * side
    offsets = [-side, -1, 0, 1, side]
    matrix = sparse.diags([-1.0, -1.0, 4.0, -1.0, -1.0], offsets, (size, size), format="csr")
    x, residual, direction = cupy.zeros(size), cupy.ones(size), cupy.ones(size)

    def iterate():
        product, before = matrix @ direction, residual @ residual
        step = before / (direction @ product)
        x[...] += step * direction
        residual[...] -= step * product
        direction[...] = residual + (residual @ residual) / before * direction

    return iterate, cupy.cuda.Device().synchronize


def triangular_solves():
    """Their kernels spin, each block on those before it."""
    import cupy
    from cupyx.scipy import linalg, sparse
    from cupyx.scipy.sparse.linalg import spsolve_triangular

    side = 300
    size = side * side
    lower = sparse.diags([-1.0, -1.0, 4.0], [-side, -1, 0], (size, size), format="csr")
    dense = cupy.tril(cupy.ones((2048, 2048))) + 2048 * cupy.eye(2048)
    long, short = cupy.ones(size), cupy.ones(2048)

    def solve():
        spsolve_triangular(lower, long)
        linalg.solve_triangular(dense, short, lower=True)

    return solve, cupy.cuda.Device().synchronize


def fft():
    import cupy

    field = cupy.ones((2048, 2048), cupy.complex128)
    return lambda: cupy.fft.ifft2(cupy.fft.fft2(field)), cupy.cuda.Device().synchronize


def attention():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    q = torch.randn(8, 16, 2048, 64, device="cuda", dtype=torch.bfloat16)

    def attend():
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            torch.nn.functional.scaled_dot_product_attention(q, q, q)

    return attend, torch.cuda.synchronize


def training():
    import torch
    from transformer import trainer

    return trainer(), torch.cuda.synchronize


def captured_training():
    import torch

    step, wait = training()
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay, wait


work, wait = globals()[sys.argv[1]]()
with flopscope.region("work"):
    for _ in range(int(sys.argv[2])):
        work()
    wait()
print(msgspec.json.encode(summarise([flopscope.results()]).gpus[0]).decode())
