"""A simulated scan whose packets were acquired in different poses."""

from dataclasses import replace

import nibabel as nib
import numpy as np

from smore_bids.evaluation.cases import Case
from smore_bids.image import nifti
from smore_bids.image.geometry import Grid
from smore_bids.image.resampling import resample
from smore_bids.methods.fine_registration import centring, rigid_matrix


def with_packet_motion(case: Case, motions: np.ndarray) -> Case:
    """`motions` has a shift and a rotation vector in degrees for each packet, along the array's axes.

    The truth stays where it is, and the scan keeps its noise.
    """
    simulation = case.simulation
    grid, axis = Grid.of(simulation.truth), simulation.axis
    centred = Grid(grid.shape, centring(grid.shape, grid.spacing))
    matrix = simulation.acquisition.matrix[0].numpy()
    slices = np.moveaxis(nifti.read_voxels(simulation.scan), axis, 0).copy()
    for packet, motion in enumerate(motions):
        posed = centred.before(rigid_matrix(np.r_[motion[:3], np.radians(motion[3:])]))
        moved = resample(case.truth, centred, posed).clip(case.truth.min())
        moved[np.abs(moved) < 1e-3 * case.truth.max()] = 0
        own = slice(packet, None, len(motions))
        slices[own] += np.tensordot(matrix[own], moved - case.truth, (1, axis))
    slices[np.abs(slices) < 1e-5 * case.truth.max()] = 0
    scan = nib.Nifti1Image(np.moveaxis(slices, 0, axis), simulation.scan.affine, simulation.scan.header)
    return replace(case, simulation=replace(simulation, scan=scan))
