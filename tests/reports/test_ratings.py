import pytest

from smore_bids.cli.bids_app import main
from tests.reports.pages import run_group, write_done

NAME = "sub-1_desc-smore_T2w.nii.gz"


@pytest.fixture
def rated(tmp_path):
    write_done(tmp_path, "sub-1_T2w.nii.gz", OutputSHA256="abc")

    def rating(**files):
        for name, text in files.items():
            (tmp_path / f"out/{name}.tsv").write_text(text)
        return run_group(tmp_path / "bids", tmp_path / "out")["sub-1_T2w.nii.gz"]["rating"]

    return rating


def test_a_file_as_a_spreadsheet_saves_it_is_read(rated):
    assert rated(ratings=f'\ufeffRating \tOutput\r\n\r\n"Accept"\tsub-1/anat/{NAME}\r\n\t\r\n') == "accept"


def test_the_later_of_two_ratings_wins_and_one_of_a_replaced_image_does_not_count(rated):
    header = "output\trating\trated_at\toutput_sha256\n"
    assert rated(ratings_c=f"{header}{NAME}\taccept\t2026-03-01\told\n") == "n/a"
    assert (
        rated(
            ratings_a=f"{header}{NAME}\treject\t2026-02-01 09:00Z\tabc\n",
            ratings_b=f"{header}{NAME}\taccept\t2026-02-01T10:00+05:30\tabc\n",
        )
        == "reject"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"output,rating\n{NAME},accept", "separated by tabs"),
        (f"output\trating\n{NAME}\tok", "line 2: a rating is"),
    ],
)
def test_an_unclear_file_is_an_error_that_names_it(rated, tmp_path, capsys, text, cause):
    (tmp_path / "out/ratings.tsv").write_text(text)
    assert main([str(tmp_path / "bids"), str(tmp_path / "out"), "group"]) == 65
    assert cause in capsys.readouterr().err.partition("ratings.tsv: ")[2]
