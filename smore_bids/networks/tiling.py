"""Run a network piece by piece, with the result that it would give on the whole volume."""

import itertools
import logging
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

TILE_VOXELS = 4_500_000
"""The most voxels that a network sees at once: about 2.4 GB of float32 activations."""

Span = tuple[slice, slice]
"""Along one axis: what a tile reads, and the part of the volume that it answers for."""


def _spans(size: int, count: int, halo: int, stride: int) -> list[Span]:
    core = math.ceil(size / count / stride) * stride
    return [
        (slice(max(start - halo, 0), min(start + core + halo, size)), slice(start, min(start + core, size)))
        for start in range(0, size, core)
    ]


def plan_tiles(
    shape: Sequence[int], halos: Sequence[int], strides: Sequence[int], limit: int
) -> list[tuple[Span, ...]]:
    """The split that reads the fewest voxels in all, with no tile above `limit` if that can be."""
    choices = [
        [_spans(size, count, halo, stride) for count in range(1, math.ceil(size / halo) + 1)]
        for size, halo, stride in zip(shape, halos, strides, strict=True)
    ]
    lengths = [[[read.stop - read.start for read, _ in spans] for spans in axis] for axis in choices]
    options = [[(i, max(reads), sum(reads)) for i, reads in enumerate(axis)] for axis in lengths]

    def cost(split: tuple[tuple[int, int, int], ...]) -> tuple[int, int]:
        _, largest, total = zip(*split, strict=True)
        return max(math.prod(largest), limit), math.prod(total)

    best = min(itertools.product(*options), key=cost)
    return list(itertools.product(*(axis[i] for axis, (i, _, _) in zip(choices, best, strict=True))))


def tiled(
    network: Callable[..., Tensor],
    inputs: Sequence[Tensor],
    halos: Sequence[int],
    strides: Sequence[int],
    limit: int,
    advance: Callable[[float], object],
) -> Tensor:
    """`network` over (1, channels, z, h, w) inputs joined by channel. `advance` gets each tile's share.

    If the device's memory runs out, the work goes on in tiles half as large.
    """
    shape, done = inputs[0].shape[2:], 0.0
    while True:
        tiles, output = plan_tiles(shape, halos, strides, limit), torch.empty(0)
        try:
            for count, tile in enumerate(tiles, 1):
                reads, cores = zip(*tile, strict=True)
                piece = network(torch.cat([part[:, :, *reads] for part in inputs], 1))
                if not output.numel():
                    output = piece.new_empty((*piece.shape[:2], *shape))
                inner = [slice(core.start - read.start, core.stop - read.start) for read, core in tile]
                output[:, :, *cores] = piece[:, :, *inner]
                advance(max(count / len(tiles) - done, 0))
                done = max(count / len(tiles), done)
            return output
        except torch.OutOfMemoryError:
            limit = min(limit, math.prod(shape)) // 2
            if limit < math.prod(min(3 * halo, size) for halo, size in zip(halos, shape, strict=True)) // 2:
                raise
        logger.warning("The GPU is full, so the tiles shrink to %s voxels", f"{limit:,}")
