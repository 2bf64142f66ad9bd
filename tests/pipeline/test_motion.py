from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from smore_bids import enhance
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.packet_motion import with_packet_motion
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.evaluation.simulation import simulate
from smore_bids.presets import PRESETS
from smore_bids.scan.metadata import Metadata
from tests.support import SHARED, UNTUNED, needs_shared, voxels

T1W, T2W = (head_phantom((150, 160, 150), name).slicer[20:84, 44:116, 34:114] for name in ("T1w", "T2w"))
STILL = Case.of(T1W, k=4, noise=0.01)
STILL = replace(STILL, mask=ndimage.binary_erosion(STILL.mask, iterations=4))  # the rim leaves the view
SETTINGS = replace(UNTUNED, slice_profile="gaussian")


def moved(*later):
    poses = np.array([[0.0] * 6, *later])
    return with_packet_motion(STILL, poses - poses.mean(0)).simulation


@cache
def ideal():
    return STILL.gain(STILL.enhanced(SETTINGS))


@pytest.mark.parametrize(
    ("later", "allowed"),
    [
        ([[2, -2, 0, 0, 0, 3]], 1),
        ([[0.5, 0, 1.5, 2, 0, 0]], 2),
        ([[1, 0, 0.5, 0, 1, 1], [-1, 1, 0, 1, 0, -1]], 2),
    ],
    ids=["in plane", "through plane", "three packets"],
)
def test_packet_motion_is_found_and_costs_little(later, allowed):
    result = enhance(moved(*later).scan, SETTINGS)
    quality = result.provenance["Quality"]
    found = np.array([[*packet["Translation"], *packet["Rotation"]] for packet in quality["Packets"]])
    np.testing.assert_allclose(found[1:] - found[0], later, atol=0.5)
    assert STILL.gain(voxels(result.image)) > ideal() - allowed
    assert not quality["MotionFlag"]


def test_without_correction_the_motion_is_flagged():
    result = enhance(moved([2, -2, 0, 0, 0, 0]).scan, replace(SETTINGS, motion_correction=False))
    assert result.provenance["Quality"]["MotionFlag"] and STILL.gain(voxels(result.image)) < ideal() - 2


def test_packets_that_left_parts_unmeasured_stay_flagged_and_still_beat_interpolation():
    simulation = moved([0, 0, 3, 0, 0, 0])
    result = enhance(simulation.scan, SETTINGS)
    assert "were not measured" in result.provenance["Warnings"][0]
    assert STILL.gain(voxels(result.image)) > STILL.gain(simulation.interpolated()) + 1


def test_a_still_scan_of_oblique_anatomy_comes_out_unchanged():
    sheared = ndimage.affine_transform(STILL.truth, [[1, 0, 0.4], [0, 1, 0], [0, 0, 1]], (-16, 0, 0), order=1)
    scan = simulate(nib.Nifti1Image(sheared, np.eye(4)), k=4, noise=0.01).scan
    on, off = (
        voxels(enhance(scan, replace(SETTINGS, motion_correction=flag)).image) for flag in (True, False)
    )
    np.testing.assert_array_equal(on, off)


@pytest.mark.parametrize("shape", [(64, 72, 80), (48, 56, 48), (88, 104, 84)])
def test_the_packets_of_a_round_object_are_not_tilted_against_each_other(shape):
    assert not enhance(simulate(head_phantom(shape), k=4).scan, SETTINGS).provenance["Quality"].get("Packets")


def test_a_sharp_guide_places_the_packets(monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", replace(PRESETS["fast"], steps=0, guide_steps=1))
    later = [1, 0, 1.5, 2, 0, 1]
    result = enhance(moved(later).scan, replace(SETTINGS, steps=None), guides=[T2W])
    first, second = (
        [*each["Translation"], *each["Rotation"]] for each in result.provenance["Quality"]["Packets"]
    )
    assert result.provenance["Quality"]["PacketPosesFrom"] == "guide"
    np.testing.assert_allclose(np.subtract(second, first), later, atol=0.25)


def test_a_bad_slice_is_filled_better_than_by_its_neighbours_mean():
    spoilt = voxels(STILL.simulation.scan)
    averaged = spoilt.copy()
    averaged[..., 9], spoilt[..., 9] = (spoilt[..., 8] + spoilt[..., 10]) / 2, 0
    filled, plain = (
        enhance(nib.Nifti1Image(v, STILL.simulation.scan.affine), SETTINGS) for v in (spoilt, averaged)
    )
    assert [each["Index"] for each in filled.provenance["Quality"]["BadSlices"]] == [9]
    assert STILL.gain(voxels(filled.image)) > STILL.gain(voxels(plain.image))


@pytest.mark.parametrize("slices", [15, 20, 35])
@pytest.mark.parametrize("passes", [1, 2, 3, 4, 5])
def test_slice_timing_gives_the_number_of_passes(passes, slices):
    first = np.random.default_rng(passes).permutation(passes)
    times = np.argsort(np.concatenate([np.arange(start, slices, passes) for start in first])) * 0.05
    for timing in (times, times[::-1]):
        assert Metadata({"SliceTiming": timing.tolist()}).packets(slices) == (passes if passes > 1 else None)
    assert Metadata({"SliceTiming": times[1:].tolist()}).packets(slices) is None


@needs_shared
@pytest.mark.parametrize("name", ["sub-06_FLAIR", "sub-07_T1w"])
def test_a_real_phantom_with_plates_is_not_taken_to_have_moved(name):
    scan = nib.load(SHARED / "acquired" / name[:6] / "anat" / f"{name}.nii.gz")
    assert not enhance(scan, replace(SETTINGS, output_resolution=2)).provenance["Quality"].get("Packets")
