from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import fft, ndimage

from smore_bids import enhance
from smore_bids.evaluation.cases import Case
from smore_bids.evaluation.phantom import head_phantom
from smore_bids.image.geometry import Grid
from smore_bids.preprocess.resolution import cutoffs
from tests.support import INTERPOLATE, UNTUNED, voxels

CASE = Case.of(head_phantom((56, 60, 52)), k=4, noise=0.01)
SETTINGS = replace(UNTUNED, slice_profile="gaussian")


def zero_filled(array, shape):
    return fft.idctn(fft.dctn(array, norm="forward"), s=shape, norm="forward")


def stored_finer(factor):
    grid = Grid.of(CASE.simulation.scan).with_spacing(np.array([1 / factor, 1 / factor, 4]))
    return nib.Nifti1Image(zero_filled(voxels(CASE.simulation.scan), grid.shape), grid.affine)


@pytest.mark.parametrize("factors", [(1, 1), (2, 2), (1, 1.6), (2.5, 1.5)])
def test_the_cutoff_is_the_share_of_k_space_that_was_acquired(factors):
    shape = (13, round(56 * factors[0]), round(60 * factors[1]))
    found = cutoffs(zero_filled(np.moveaxis(voxels(CASE.simulation.scan), 2, 0), shape))
    np.testing.assert_allclose(found, 1 / np.array(factors), rtol=0.05)


def test_a_zero_filled_scan_is_enhanced_as_its_original_on_its_own_grid():
    result = enhance(stored_finer(2), SETTINGS)
    assert (result.image.shape, result.provenance["WorkingPixelSize"]) == ((112, 120, 104), 1)
    assert (
        CASE.gain(zero_filled(voxels(result.image), CASE.truth.shape))
        > CASE.gain(CASE.enhanced(SETTINGS)) - 0.05
    )


def test_detail_finer_than_the_working_pixels_comes_back():
    scan = stored_finer(3)
    wires = np.zeros(scan.shape, np.float32)
    wires[60:110:7, 90] = 300
    plain, marked = (
        enhance(nib.Nifti1Image(voxels(scan) + extra, scan.affine), SETTINGS) for extra in (0, wires)
    )
    assert marked.provenance["WorkingPixelSize"] > 0.45
    added = (voxels(marked.image) - voxels(plain.image)).mean(2)
    np.testing.assert_allclose(added, wires[..., 0], atol=30)


def test_a_coarse_output_is_computed_on_coarse_pixels_and_equals_the_resampled_fine_one():
    fine, coarse = (enhance(stored_finer(3), replace(INTERPOLATE, output_resolution=mm)) for mm in (None, 1))
    assert coarse.provenance["WorkingPixelSize"] == 1
    assert (
        np.std(voxels(coarse.image) - ndimage.zoom(voxels(fine.image), 1 / 3, grid_mode=True, mode="reflect"))
        < 3
    )
