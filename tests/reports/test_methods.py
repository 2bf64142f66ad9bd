from pathlib import Path

import pytest

from smore_bids import __version__
from smore_bids.reports.methods import methods_text
from smore_bids.settings import Settings
from tests.reports.pages import scan_named


def scan(label="01", settings=None, **fields):
    return scan_named(Path("study"), f"sub-{label}_T2w.nii.gz", settings, **fields)


@pytest.mark.parametrize(
    ("settings", "words", "authors"),
    [
        (Settings(steps=9), "one T2w), were fine-tuned on each scan for 9 steps. Estimates from 4", ["Zhao"]),
        (Settings(steps=0), "used without fine-tuning", ["Zhao"]),
        (Settings(from_scratch=True), "from random weights, for 1000 steps", ["Zhao"]),
        (Settings(preset="paper"), "Fourier burst accumulation", ["Delbracio", "Lim", "Zhao"]),
        (Settings(preset="edsr", fba_exponent=0), "copies of the scan were averaged", ["Lim", "Zhao"]),
        (Settings(preset="bspline", output_resolution=2), "interpolation. Results were resampled to 2", []),
    ],
)
def test_the_text_and_its_references_follow_the_settings(settings, words, authors):
    [paragraph], references = methods_text([scan(settings=settings)])
    assert paragraph.startswith(
        f"1 thick-slice scan (T2w; pixels of 0.9 mm, slices 4 mm apart) of 1 participant was upsampled "
        f"with smore-bids {__version__}"
    )
    assert words in paragraph
    assert [reference.split()[0] for reference in references] == authors
    assert all("doi:10." in reference for reference in references)


def test_a_step_that_only_some_scans_had_is_counted():
    scans = [scan("01", BiasFieldCorrected=True), scan("02", BiasFieldCorrected=True), scan("03")]
    [paragraph], references = methods_text(scans)
    assert "corrected with N4 (Tustison et al., 2010) (2 of 3 scans)." in paragraph
    assert paragraph.index("N4") < paragraph.index("The method was") < paragraph.index("The results")
    assert any(reference.startswith("Tustison") for reference in references)


def test_each_way_of_running_gets_a_paragraph_and_the_commonest_is_first():
    paragraphs, _ = methods_text([scan("01", Settings(preset="fast")), scan("02"), scan("03")])
    assert [(text[0], "preset fast" in text) for text in paragraphs] == [("2", False), ("1", True)]
