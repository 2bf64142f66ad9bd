from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch

from smore_bids import Settings, SmoreError, enhance
from smore_bids.evaluation.simulation import simulate
from smore_bids.networks.device import reproducible
from smore_bids.physics.slice_profile import LOG_WIDTHS, SliceProfile
from smore_bids.pipeline.fit import refined_profile
from smore_bids.pipeline.plan import make_plan
from smore_bids.pipeline.prepare import prepare
from smore_bids.pipeline.profile_choice import read_profile
from smore_bids.scan.metadata import Metadata
from smore_bids.scan.source import Source
from tests.support import SHARED, UNTUNED, needs_shared, small_case


def plan_for(spacing, own=None, inherited=None, units="mm", **settings):
    image = nib.Nifti1Image(np.zeros((16, 16, 9), np.uint8), np.diag([spacing / 4, spacing / 4, spacing, 1]))
    image.header.set_xyzt_units(units)
    source = Source.of_image(image)
    vars(source)["metadata"] = Metadata(own or {}, inherited or {})
    return make_plan(source, Settings(**settings))


@pytest.mark.parametrize(
    ("spacing", "own", "inherited", "width", "source"),
    [
        (5, {"SliceThickness": 4}, {}, 0.8, "sidecar"),
        (5, {"SliceThickness": " 4 "}, {}, 0.8, "sidecar"),
        (2, {"SliceThickness": 4}, {}, 2, "sidecar"),
        (3.000016, {"SliceThickness": 3}, {}, 1, "sidecar"),
        *[
            (7, {"SliceThickness": 5, "SpacingBetweenSlices": gap}, {}, 5 / 7, "sidecar")
            for gap in (0, -7, 2)
        ],
        (5, {}, {}, 1, "spacing"),
        (5, {"SliceThickness": "n/a"}, {}, 1, "spacing"),
        (5, {}, {"SliceThickness": 4}, 0.8, "sidecar"),
        (5, {"SliceThickness": 3}, {"SliceThickness": 4}, 0.6, "sidecar"),
        (2, {}, {"SliceThickness": 4, "SpacingBetweenSlices": 2}, 2, "sidecar"),
    ],
)
def test_the_grid_comes_from_the_affine_and_the_profile_from_the_thickness(
    spacing, own, inherited, width, source
):
    plan = plan_for(spacing, own, inherited)
    assert (plan.choice.profile.width, plan.choice.thickness_source) == (
        pytest.approx(width, abs=1e-4),
        source,
    )
    assert (plan.geometry.k, plan.warnings) == (pytest.approx(4), ())


@pytest.mark.parametrize(
    ("own", "inherited"),
    [
        ({"SliceThickness": 0.4}, {}),
        ({"SliceThickness": 21}, {}),
        ({"SliceThickness": 0}, {}),
        ({}, {"SliceThickness": 2, "MRAcquisitionType": "3D"}),
    ],
)
def test_a_thickness_that_contradicts_the_geometry_is_not_believed(own, inherited):
    plan = plan_for(5, own, inherited)
    assert plan.choice.profile == SliceProfile.named("flat-top", 1)
    assert "does not fit" in plan.warnings[0]


def test_a_thickness_that_is_no_number_is_refused():
    with pytest.raises(SmoreError, match=r"SliceThickness must be a plain number of mm, not '4,5'"):
        plan_for(5, {"SliceThickness": "4,5"})


def test_millimetres_are_converted_for_a_header_in_micrometres():
    assert plan_for(500, {"SliceThickness": 0.4}, units="micron").choice.profile.width == 0.8


def test_flags_win_over_the_sidecar_and_a_3d_sidecar_over_the_default():
    sidecar = {"SliceThickness": 5, "MRAcquisitionType": "3D"}
    assert plan_for(5, sidecar).choice.profile == SliceProfile.truncation()
    choice = plan_for(5, sidecar, slice_thickness=3, slice_profile="gaussian").choice
    assert (choice.profile, choice.refine) == (SliceProfile.named("gaussian", 0.6), False)


def test_the_estimate_keeps_a_flags_thickness_and_leans_narrow_when_unsure():
    wide, unsure = -20 * np.abs(LOG_WIDTHS - np.log(1.3)), np.zeros_like(LOG_WIDTHS)
    assert plan_for(5, slice_thickness=5.5).choice.refined(wide).profile.width == 1.1
    assert plan_for(5, slice_thickness=5.5).choice.refined(wide).profile.power < 2.2
    assert plan_for(5, {"SliceThickness": 4}).choice.refined(wide).profile == SliceProfile.named(
        "flat-top", 0.8
    )
    assert plan_for(5).choice.refined(wide).profile.equivalent_width == pytest.approx(1.3, abs=0.15)
    assert 0.6 < plan_for(5).choice.refined(unsure).profile.equivalent_width < 0.8


def estimated_width(scan):
    """In slice spacings, with no sidecar."""
    [prepared] = prepare(source := Source.of_image(scan), make_plan(source, UNTUNED))
    with reproducible(torch.device("cpu"), 0):
        return refined_profile(torch.from_numpy(prepared.slices), prepared)[0].profile.equivalent_width


def test_the_estimate_follows_the_width_and_errs_narrow_on_a_phantom():
    narrow, wide = (
        estimated_width(small_case(4, (88, 104, 84), width=w, noise=0.01).scan) for w in (0.6, 1.3)
    )
    assert 0.4 < narrow < 0.65
    assert 1.0 < wide < 1.4


@needs_shared
@pytest.mark.parametrize(("k", "width", "noise"), [(2, 1.3, 0.02), (4, 0.7, 0), (6, 1.0, 0.02)])
def test_the_width_is_read_from_a_real_brain(k, width, noise):
    scan = simulate(nib.load(SHARED / "benchmark/clinical_T2w.nii.gz"), k=k, width=width, noise=noise).scan
    assert 0.78 < estimated_width(scan) / width < 1.08  # it is meant to lean narrow


ROWS = [(x, round(2 ** -((2 * x / 4) ** 4), 4)) for x in np.arange(-5, 5.1, 0.5).tolist()]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(f"{x} {w}" for x, w in ROWS),
        "\ufeffOn a wedge\r\nmm,signal\r\n"
        + "".join(f'"{x + 9}","{900 * w}",\r\n\r\n' for x, w in ROWS[::-1]),
        "# mm\tsignal\n" + "\n".join(f"{x:e}\t{w}  # a note" for x, w in ROWS),
    ],
    ids=["plain", "spreadsheet", "commented"],
)
def test_a_measured_profile_is_read_however_it_was_saved(text, tmp_path):
    (tmp_path / "profile.txt").write_text(text, encoding="utf-8")
    profile = read_profile(tmp_path / "profile.txt", 5)
    assert (profile.width, profile.power) == pytest.approx((0.8, 4), rel=0.07)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n".join(f"{x};{w}".replace(".", ",") for x, w in ROWS), "line 1 must hold two numbers"),
        ("\n".join(f"{x / 1000} {w}" for x, w in ROWS), "in mm"),
        ("\n".join(f"{x} {w}" for x, w in ROWS[10:]), "on both sides"),
        ("", "five or more rows"),
        ("\n".join(["-5.5,#DIV/0!", *(f"{x},{w}" for x, w in ROWS)]), "line 1 must hold two numbers"),
        ("\n".join(["mm,signal", "#N/A,0", *(f"{x},{w}" for x, w in ROWS)]), "line 2 must hold two numbers"),
        ("\n".join(f"{w} {x}" for x, w in ROWS), "second column looks like the position"),
    ],
    ids=["decimal commas", "metres", "one side", "empty", "error first", "error after header", "swapped"],
)
def test_a_doubtful_profile_file_is_refused(text, cause, tmp_path):
    (tmp_path / "profile.txt").write_text(text)
    with pytest.raises(SmoreError, match=rf"profile\.txt: .*{cause}"):
        enhance(small_case().scan, replace(UNTUNED, slice_profile_file=tmp_path / "profile.txt"))
