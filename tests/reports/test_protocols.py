from pathlib import Path

import pytest

from smore_bids.reports.protocols import changes, distributions
from smore_bids.settings import Settings
from tests.reports.pages import scan_named


def scan(name, settings=None, **fields):
    return scan_named(Path("study"), f"{name}.nii.gz", settings, **fields)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({"InputVoxelSize": [0.9, 0.9, 5.0]}, ["voxels: 0.9 x 0.9 x 4 mm to 0.9 x 0.9 x 5 mm"]),
        ({"MagneticFieldStrength": 3}, ["field strength: n/a to 3 T"]),
        ({"EchoTime": 0.12}, ["EchoTime: 0.1 to 0.12"]),
        ({"settings": Settings(preset="fast")}, ["preset: standard to fast"]),
        ({"settings": Settings(seed=7)}, ["seed: 0 to 7"]),
        ({"Versions": {"smore-bids": "2.0"}}, ["version: 0.4.0 to 2.0"]),
        ({"InputVoxelSize": [0.90002, 0.9, 3.99998], "EchoTime": 0.102}, None),
        ({"settings": Settings(device="cpu", threads=2)}, None),
    ],
)
def test_a_change_between_sessions_is_named_unless_it_is_trifling(later, expected):
    first, second = scan("sub-01_ses-a_T2w", EchoTime=0.1), scan("sub-01_ses-b_T2w", **later)
    assert changes([first, second]) == ({second: expected} if expected else {})


def test_another_series_may_differ_in_protocol_but_not_in_settings():
    first, other = scan("sub-01_T2w"), scan("sub-01_FLAIR", Settings(seed=1), InputVoxelSize=[1, 1, 6])
    assert changes([first, other, scan("sub-02_T2w", Settings(seed=2))]) == {other: ["seed: 0 to 1"]}


@pytest.mark.parametrize(
    ("shifts", "outliers"),
    [
        ([0.1, 0.2, 0.15, 0.1, 0.2, 2.0, 3.0], [2.0, 3.0]),  # two do not hide each other
        ([0.1, 0.1, 0.1, 0.1, 0.11], []),  # no spread at all
        ([1.0, 1.0, 1.1, 1.1, 0.0], []),  # keeping still is no fault
        ([0.1, 0.1, 0.1, 3.0], []),  # too few to tell
    ],
)
def test_an_outlier_lies_far_out_on_the_side_that_matters(shifts, outliers):
    [found] = distributions([scan(f"sub-{i}_T2w", Quality={"PacketShift": s}) for i, s in enumerate(shifts)])
    assert [found.values[outlier] for outlier in found.outliers] == outliers
