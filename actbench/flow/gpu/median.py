"""An exact 5x5 median filter.

Once a window's rows and columns are sorted, its median is the middle of three values: the largest
on the diagonal before the main rising one, the median on that, and the smallest on the one after.
"""

import triton
import triton.language as tl

from actbench.flow.gpu.images import copy, tap


@triton.jit
def _order(a: tl.tensor, b: tl.tensor) -> tl.tuple:
    return tl.minimum(a, b), tl.maximum(a, b)


@triton.jit
def _sort(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, e: tl.tensor) -> tl.tuple:
    a, b = _order(a, b)
    d, e = _order(d, e)
    c, e = _order(c, e)
    c, d = _order(c, d)
    a, d = _order(a, d)
    a, c = _order(a, c)
    b, e = _order(b, e)
    b, d = _order(b, d)
    b, c = _order(b, c)
    return a, b, c, d, e


@triton.jit
def _sorted_row(
    image: tl.tensor, y: tl.tensor, x: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tuple:
    return _sort(
        tap(image, y, x - 2, height, width),
        tap(image, y, x - 1, height, width),
        tap(image, y, x, height, width),
        tap(image, y, x + 1, height, width),
        tap(image, y, x + 2, height, width),
    )


@triton.jit
def median_filter(
    image: tl.tensor, spare: tl.tensor, height: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    for start in range(0, height * width, block):
        i = start + tl.arange(0, block)
        y, x = i // width, i % width
        r0 = _sorted_row(image, y - 2, x, height, width)
        r1 = _sorted_row(image, y - 1, x, height, width)
        r2 = _sorted_row(image, y, x, height, width)
        r3 = _sorted_row(image, y + 1, x, height, width)
        r4 = _sorted_row(image, y + 2, x, height, width)
        a = _sort(r0[0], r1[0], r2[0], r3[0], r4[0])
        b = _sort(r0[1], r1[1], r2[1], r3[1], r4[1])
        c = _sort(r0[2], r1[2], r2[2], r3[2], r4[2])
        d = _sort(r0[3], r1[3], r2[3], r3[3], r4[3])
        e = _sort(r0[4], r1[4], r2[4], r3[4], r4[4])
        before = tl.maximum(tl.maximum(a[3], b[2]), tl.maximum(c[1], d[0]))
        middle = _sort(a[4], b[3], c[2], d[1], e[0])[2]
        after = tl.minimum(tl.minimum(b[4], c[3]), tl.minimum(d[2], e[1]))
        low, high = _order(before, after)
        tl.store(spare + i, tl.minimum(tl.maximum(middle, low), high), i < height * width)
    tl.debug_barrier()
    copy(spare, image, height * width, 1.0, block)
