"""Single slices that cannot be trusted: empty, partly empty, repeated, dark, bright or misplaced."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from smore_bids.image.intensity import foreground

_BLOCKS, _LONGEST_GAP, _MIN_SLICES = 16, 3, 5
_GAIN_LIMIT = 1.25


def find_bad_slices(stack: np.ndarray) -> dict[int, str]:
    """What is wrong with each such slice, by its index. No signal is 0 in `stack`, and tissue about 1.

    Anatomy can darken much of one slice, as the fissure between the hemispheres does. So a slice counts
    as dark only if nearly all of it is, and as misplaced only if its outline is out of step too.
    """
    if len(stack) < _MIN_SLICES:
        return {}
    blocks = _block_means(np.abs(stack))
    bad = _repeated(stack) | _empty(blocks)
    while worst := _worst_outlier(blocks, [z for z in range(len(stack)) if z not in bad]):
        bad |= worst
        if len(bad) > len(stack) // 3:
            break
    # Where so many slices stand out, it is the object that changes so fast, as a phantom's plates do.
    return dict(sorted(bad.items())) if len(bad) <= len(stack) // 3 else {}


def filled(stack: np.ndarray, bad: list[int]) -> np.ndarray:
    """In place: each bad slice becomes the linear interpolation of the nearest good ones."""
    good = np.delete(np.arange(len(stack)), bad)
    for z in bad:
        at = np.interp(z, good, np.arange(len(good)))
        share = np.float32(at % 1)
        stack[z] = (1 - share) * stack[good[int(at)]] + share * stack[good[int(np.ceil(at))]]
    return stack


def _block_means(stack: np.ndarray) -> np.ndarray:
    """(slices, blocks), over the box around the object."""
    boxes = ndimage.find_objects(foreground(stack).any(0).view(np.uint8))
    blocks = stack[:, *boxes[0]] if boxes else stack
    for axis in (1, 2):
        edges = np.unique(np.linspace(0, blocks.shape[axis], _BLOCKS + 1).astype(int))
        blocks = np.add.reduceat(blocks, edges[:-1], axis) / np.expand_dims(np.diff(edges), (0, 3 - axis))
    return blocks.reshape(len(stack), -1)


def _repeated(stack: np.ndarray) -> dict[int, str]:
    """Of two equal slices, the copy is the one beside the larger jump."""
    steps = np.array([np.abs(b - a).mean() for a, b in pairwise(stack)])
    before, after = np.pad(steps, 1, "edge")[:-2], np.pad(steps, 1, "edge")[2:]
    twins = (steps == 0) & (np.maximum(before, after) > 0.3 * np.median(steps)) & (np.median(steps) > 0)
    return {
        int(z + (after[z] >= before[z])): "repeated"
        for z in np.flatnonzero(twins)
        if foreground(stack[z]).any()
    }


def _empty(blocks: np.ndarray) -> dict[int, str]:
    """No signal where there is tissue on both sides, or in all of an end slice beside a full one."""
    bad, tissue, count = {}, blocks > 0.2, len(blocks)
    for z in range(1, count - 1):
        before, after = blocks[max(z - _LONGEST_GAP, 0) : z].max(0), blocks[z + 1 :][:_LONGEST_GAP].max(0)
        expected = np.minimum(before, after)
        inside = expected > 0.2
        if inside.sum() >= 0.25 * tissue.sum(1).max() > 0:
            share = np.mean(blocks[z][inside] < 0.03 * expected[inside])
            if share > 0.15:
                bad[z] = "empty" if share > 0.9 else "partly empty"
    areas = tissue.sum(1)
    for order in (np.arange(count), np.arange(count)[::-1]):
        first = int(np.argmax(blocks[order].max(1) > 1e-3))
        if areas[order[first]] > 0.6 * areas.max():
            bad |= dict.fromkeys(order[:first].tolist(), "empty")
    return bad


def _worst_outlier(blocks: np.ndarray, good: list[int]) -> dict[int, str]:
    """At most one slice, since a bad one makes its neighbours look odd as well."""
    areas = (blocks > 0.2).sum(1)
    good = [z for z in good if areas[z] >= max(0.25 * areas.max(), 8)]
    if len(good) < _MIN_SLICES + 2:  # too little is known of how fast this object changes
        return {}
    logs, outline, found = np.log(np.maximum(blocks[good], 1e-3)), np.minimum(blocks[good], 0.3), []
    typical, bends = np.median(np.abs(np.diff(outline, axis=0)).mean(1)), -np.diff(logs, 2, axis=0) / 2
    inside = np.minimum(blocks[good[:-2]], blocks[good[2:]]) > 0.2
    middles = [
        np.median(bend[within]) if within.any() else 0 for bend, within in zip(bends, inside, strict=True)
    ]
    for i, z in enumerate(good[1:-1]):
        if np.mean(outline[i : i + 3].max(0) < 0.1) < 0.04:
            continue  # unless air shows that the whole body is in view, a disc or the skull may fill a slice
        # A gain bends the neighbours the other way; an object that swells and shrinks bends them alike.
        neighbours = [middles[j] for j in (i - 1, i + 1) if 0 <= j < len(bends)]
        gain = abs(middles[i]) * all(middle * middles[i] < 0 for middle in neighbours)
        if (
            gain > np.log(_GAIN_LIMIT)
            and np.percentile(abs(bends[i][inside[i]] - middles[i]), 75) < 0.4 * gain
        ):
            found.append((2 * gain / np.log(_GAIN_LIMIT), z, "bright" if middles[i] > 0 else "dark"))
        else:
            beyond = np.abs(outline[i + 1] - outline[i + 1].clip(*np.sort(outline[[i, i + 2]], 0))).mean()
            found.append((beyond / (1.5 * typical + 0.003), z, "far from its neighbours"))
    score, z, fault = max(found, default=(0, 0, ""))
    return {z: fault} if score > 1 else {}
