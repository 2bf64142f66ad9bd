import itertools

import nibabel as nib
import numpy as np
import pytest

from smore_bids.image import nifti
from smore_bids.reports.pictures import draw
from tests.reports.pages import pixels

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


def drawn(voxels, affine, axis, result=None, field=None):
    """Every other slice is the input, and by default the whole volume is the result."""
    sharp = nib.Nifti1Image(voxels, affine)
    source = sharp.slicer[tuple(slice(None, None, 1 + (i == axis)) for i in range(3))]
    return draw(
        source,
        result or nib.Nifti1Image(np.nan_to_num(voxels), affine),
        field,
        axis=axis,
    )


def assert_only_brain(pictures):
    for view in pictures["views"]:
        shown = pixels(view["input"])
        assert len(np.unique(shown[shown > 0])) == 1
        assert (shown > 0).sum() * 4**2 > 6000  # square mm: enough of the brain to judge
        for kind in ("bspline", "result"):
            assert not pixels(view[kind])[shown == 0].any()


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("axis", range(3))
def test_no_pixel_shows_the_face_however_the_head_lies_and_whatever_the_header_says(order, axis):
    head = head_with_face().transpose(order)
    for flips in FLIPS:
        turned = head[tuple(slice(None, None, flip) for flip in flips)]
        assert_only_brain(drawn(turned, np.diag([4, 4, 4, 1.0]), axis))


@pytest.mark.parametrize("air", [-200, 120, np.nan])
def test_the_face_stays_out_whatever_the_air_holds(air):
    assert_only_brain(drawn(head_with_face(air), np.diag([4, 4, 4, 1.0]), 2))


def test_the_ball_scales_with_the_head():
    human, mouse = (drawn(head_with_face(), np.diag([s, s, s, 1.0]), 2)["diameter"] for s in (4, 0.25))
    assert 110 < human < 2 * 74
    assert mouse == pytest.approx(human / 16)


def ramp():
    """A box that brightens to the right, more to the front, and most to the top."""
    x, y, z = np.indices((40, 44, 48))
    return np.pad((200 + x + 2 * y + 4 * z).astype(np.float32), 4)


@pytest.mark.parametrize(("order", "flips"), list(zip(ORDERS, FLIPS[1:], strict=False)))
def test_views_cut_across_the_slices_and_stand_as_their_labels_say(order, flips):
    image = nib.Nifti1Image(ramp(), np.eye(4)).as_reoriented(np.array([order, flips]).T)
    axial = order[2]
    views = drawn(image.get_fdata(dtype=np.float32), image.affine, axial)["views"]
    assert {(v["plane"], v["top"], v["right"]) for v in views} == {
        ("Sagittal", "S", "A"),
        ("Coronal", "S", "R"),
    }
    for view in views:
        shown = pixels(view["result"])
        row, column = np.array(shown.shape) // 2
        up, right = (
            shown[row - 8, column] - shown[row + 8, column],
            shown[row, column + 8] - shown[row, column - 8],
        )
        assert up / right == pytest.approx(2 if view["plane"] == "Sagittal" else 4, rel=0.2)


def test_a_result_on_another_grid_and_in_int16_lines_up_with_the_input():
    other = nib.Nifti1Image(ramp(), np.eye(4)).as_reoriented([[2, -1], [0, 1], [1, -1]]).slicer[1::2, ::3, 2:]
    for view in drawn(ramp(), np.eye(4), 2, result=nifti.Int16Image(np.asarray(other.dataobj), other.affine))[
        "views"
    ]:
        assert np.abs(pixels(view["result"]) - pixels(view["bspline"])).max() <= 3


def test_the_input_is_shown_as_acquired_beside_a_corrected_result():
    flat = np.pad(np.full((40, 44, 48), 100, np.float32), 4)
    gain = np.broadcast_to(np.linspace(0.6, 1.6, 56, dtype=np.float32), flat.shape)
    images = {"result": nib.Nifti1Image(flat, np.eye(4)), "field": nib.Nifti1Image(gain, np.eye(4))}
    [view, _] = drawn(flat * gain, np.eye(4), 2, **images)["views"]
    spreads = [np.ptp(shown[shown > 0]) for shown in map(pixels, (view["input"], view["result"]))]
    assert spreads[0] > 10 and spreads[1] <= 1


def test_a_thin_upright_slab_is_no_taller_than_wide():
    views = drawn(ramp()[20:28], np.eye(4), 0)["views"]
    assert [view["aspect"] for view in views] == pytest.approx([1, 1], abs=0.05)
