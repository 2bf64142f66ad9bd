import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smore_bids.physics.bloch import bloch_profile
from smore_bids.physics.operator import Difference, Identity
from smore_bids.physics.pose import Pose
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.physics.solver import Term, least_squares

SHAPE = (22, 9, 100)
PLACEMENT = np.eye(4)
PLACEMENT[:3] = np.c_[Rotation.from_rotvec([0.05, -0.1, 0.2]).as_matrix(), [1.5, -2.2, 0.7]]
POSE = Pose(PLACEMENT, (22, 11, 101), SHAPE)
PROFILES = [SliceProfile.named("flat-top", 0.8), SliceProfile.truncation(), bloch_profile(1.1)]
SELECTIONS = [SliceSelection.of(profile, k=2.75, slices=8) for profile in PROFILES]


@pytest.mark.parametrize(
    "operator", [Identity(), Difference(1), Difference(3), POSE, *SELECTIONS, SELECTIONS[0] @ POSE]
)
def test_the_adjoint_satisfies_the_inner_product_identity(operator):
    x = torch.randn(1, *SHAPE, generator=torch.manual_seed(0))
    y = torch.randn_like(operator(x))
    torch.testing.assert_close((operator(x) * y).sum(), (x * operator.adjoint(y)).sum(), atol=1e-2, rtol=1e-4)


def test_a_pose_is_scipys_linear_resampling():
    x = torch.rand(1, *SHAPE, generator=torch.manual_seed(0))
    expected = ndimage.affine_transform(
        x[0].numpy(), PLACEMENT, output_shape=POSE.shape, order=1, mode="nearest"
    )
    np.testing.assert_allclose(POSE(x)[0], expected, atol=1e-4)


def test_the_solver_finds_numpys_solution():
    selection, y = SELECTIONS[0], torch.randn(1, 8, 1, 1, generator=torch.manual_seed(0))
    found = least_squares([Term(selection, 3.0, y), Term(Difference(1), 0.1)], iterations=60)
    matrix = np.vstack([3**0.5 * selection.matrix[0].numpy(), 0.1**0.5 * np.diff(np.eye(22), axis=0)])
    expected = np.linalg.lstsq(matrix, np.r_[3**0.5 * y.flatten().numpy(), np.zeros(21)])[0]
    np.testing.assert_allclose(found.flatten(), expected, atol=1e-3)
