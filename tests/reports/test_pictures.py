import itertools

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids.image.geometry import Grid, SliceGeometry
from smore_bids.image.intensity import fill_missing
from smore_bids.reports.face_exclusion import showable_region
from smore_bids.reports.pictures import Subject, draw
from tests.reports.pages import volume_of
from tests.support import SHARED, needs_shared, voxels

BRAIN, FACE = 500, 1000
ORDERS, FLIPS = list(itertools.permutations(range(3))), list(itertools.product((1, -1), repeat=3))


def head_with_face(air=0):
    """In 4 mm voxels, facing +y: a uniform head and neck whose skin, nose, eyes and jaw are bright."""
    x, y, z = np.meshgrid(*[np.arange(-126, 127, 4)] * 3, indexing="ij", sparse=True)

    def ellipsoid(centre, radii):
        return sum(((at - c) / r) ** 2 for at, c, r in zip((x, y, z), centre, radii, strict=True)) < 1

    head = np.full((64, 64, 64), air, np.float32)
    head[ellipsoid((0, -10, 30), (78, 98, 84)) | ellipsoid((0, 30, -45), (58, 62, 66))] = FACE
    head[ellipsoid((0, -25, -80), (50, 50, 80)) | ellipsoid((0, -10, 30), (74, 94, 80))] = BRAIN
    for centre, radii in [((0, 95, -20), (12, 22, 25)), ((32, 68, 0), (12,) * 3), ((-32, 68, 0), (12,) * 3)]:
        head[ellipsoid(centre, radii)] = FACE
    return head


def drawn(voxels, affine, axis, result=None, **more):
    """Every other slice is the input, and by default the whole volume is the result."""
    source = nib.Nifti1Image(voxels, affine).slicer[
        tuple(slice(None, None, 1 + (i == axis)) for i in range(3))
    ]
    pictures = draw(Subject(source, axis, result or nib.Nifti1Image(np.nan_to_num(voxels), affine), **more))
    return {name: volume_of(layer) for name, layer in pictures.as_json()["Layers"].items()}


def assert_brain_and_no_face(head, axis, size=4.0):
    """In plane the region has the input's own voxels, whose values tell the brain from the face."""
    geometry = SliceGeometry(Grid(head.shape, np.diag([size, size, size, 1])), axis).stacked
    stack = np.moveaxis(head, axis, 0).copy()
    fill_missing(stack)
    shown = showable_region(stack, geometry.grid).on(geometry.grid)
    air = ~ndimage.binary_fill_holes(stack >= BRAIN)
    assert np.sum(shown & ndimage.binary_dilation(air) & (stack == FACE)) <= 2  # a crease behind each cheek
    assert np.mean(shown[stack == FACE]) < 0.1  # what lies right under the brain
    assert shown.sum() * 4**3 > 0.85 * 4 / 3 * np.pi * 74 * 94 * 80


@pytest.mark.parametrize("order", ORDERS)
def test_the_brain_is_shown_and_the_face_is_not_however_the_head_lies(order):
    for number, flips in enumerate(FLIPS[::3]):
        assert_brain_and_no_face(
            head_with_face().transpose(order)[tuple(slice(None, None, f) for f in flips)], number
        )


@pytest.mark.parametrize(("air", "size"), [(-200, 4), (120, 4), (np.nan, 4), (0, 0.25)])
def test_the_face_stays_out_whatever_the_air_holds_and_however_small_the_head(air, size):
    assert_brain_and_no_face(head_with_face(air), 2, size)


def test_what_is_left_out_is_not_in_the_data():
    for layer in drawn(head_with_face(), np.diag([4, 4, 4, 1.0]), 2).values():
        assert np.mean(layer > 1.3 * np.median(layer[layer > 40])) < 0.03


@needs_shared
def test_a_real_tumour_at_the_cortex_is_shown():
    scan, tumour = (
        nib.load(SHARED / f"multicontrast/upenn00003/{name}.nii.gz") for name in ("T2w", "lesions")
    )
    shown = showable_region(voxels(scan), Grid.of(scan)).on(Grid.of(scan))
    assert shown[voxels(tumour) > 0].mean() > 0.95


def ramp():
    x, y, z = np.indices((40, 44, 48))
    return (200 + x + 2 * y + 4 * z).astype(np.float32)


def test_a_result_on_another_grid_lines_up_and_a_moved_guide_is_put_in_place():
    plain = nib.Nifti1Image(ramp(), np.eye(4))
    other, motion = (
        plain.as_reoriented([[2, -1], [0, 1], [1, -1]]),
        nib.affines.from_matvec(np.eye(3), [50, 0, -9]),
    )
    guide = nib.Nifti1Image(ramp(), motion)
    own = drawn(ramp(), np.eye(4), 2, faceless=True)
    layers = drawn(ramp(), np.eye(4), 2, other, unguided=plain, guide=guide, motion=motion, faceless=True)
    assert np.abs(layers["result"] - own["result"]).max() <= 2 and np.abs(layers["added"] - 128).max() <= 2
    assert np.corrcoef(layers["guide"].ravel(), own["result"].ravel())[0, 1] > 0.999


def test_pure_noise_stays_within_the_size_limit():
    noise = nib.Nifti1Image(np.random.default_rng(0).random((180, 180, 180), "f"), np.eye(4))
    subject = Subject(noise.slicer[..., ::3], 2, noise, guide=noise, motion=np.eye(4), faceless=True)
    assert len(draw(subject).model_dump_json()) < 2_900_000
