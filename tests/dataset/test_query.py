import json
import os
import random
from pathlib import Path

import pytest

from smore_bids.dataset.naming import output_path
from smore_bids.dataset.query import Selection, find_sources
from smore_bids.errors import NothingSelectedError, SmoreError, UsageError
from smore_bids.scan.kind import kind_by_name
from smore_bids.scan.names import Name
from smore_bids.scan.sidecars import read_metadata
from smore_bids.scan.source import Source
from tests.support import anat_path, write_dataset

NAMES = [
    "sub-1_acq-cor_T2w.nii.gz",
    "sub-1_T2w.nii.gz",
    "sub-1_run-01_FLAIR.nii",
    "sub-10_ses-a_task-rest_rec-x_ce-gad_chunk-1_T1w.nii.gz",
    "sub-10_ses-b_inplaneT2.nii.gz",
    "sub-2_space-orig_desc-preproc_T2w.nii.gz",
]


@pytest.fixture
def root(tmp_path):
    root = write_dataset(tmp_path / ".hidden parent" / "bids", *NAMES)
    for stray in (
        "sub-3/func/sub-3_task-a_bold.nii.gz",
        "sub-1/anat/._sub-1_T2w.nii.gz",
        "derivatives/x/sub-1/anat/sub-1_T1w.nii",
    ):
        (root / stray).parent.mkdir(parents=True, exist_ok=True)
        (root / stray).touch()
    return root


def found(root, filters=None, **selection):
    if filters is not None:
        selection["filter_file"] = root.parent / "filter.json"
        selection["filter_file"].write_text(json.dumps(filters), encoding="utf-8-sig")
    return sorted(NAMES.index(source.path.name) for source in find_sources(root, Selection(**selection)))


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"participants": ["1"]}, [0, 1, 2]),
        ({"participants": ["sub-10", "2", "3"]}, [3, 4, 5]),
        ({"sessions": ["ses-b"]}, [4]),
        ({"modalities": ["FLAIR", "T1w"]}, [2, 3]),
        ({"modalities": ["flair"], "participants": ["SUB-1"]}, [2]),
        ({"sessions": ["A"]}, [3]),
        ({"modalities": ["T2w", "FLAIR"], "participants": ["2"]}, [5]),
        ({"filters": {"acquisition": "cor"}}, [0]),
        ({"filters": {"run": 1}}, [2]),
        ({"filters": {"run": "01"}}, [2]),
        ({"filters": {"session": "*"}}, [3, 4]),
        ({"filters": {"t2w": {"acquisition": None}, "flair": {"datatype": "anat"}}}, [1, 2, 5]),
        ({"filters": {"suffix": "T2w"}, "participants": ["2"]}, [5]),
    ],
    ids=str,
)
def test_labels_and_filters_select(root, selection, expected):
    assert found(root, **selection) == expected


def test_one_participant_is_found_without_listing_the_others(root, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path)) or scandir(path))
    assert found(root, participants=["10"]) == [3, 4]
    assert root / "sub-10" in listed
    assert root not in listed


def test_a_participant_folder_may_be_a_link_to_a_folder_of_another_name(root, tmp_path):
    (root / "sub-10").rename(tmp_path / "store")
    (root / "sub-10").symlink_to(tmp_path / "store")
    assert [source.path for source in find_sources(root, Selection(["10"], ["b"]))] == [
        anat_path(root, NAMES[4])
    ]


@pytest.mark.parametrize(
    ("selection", "error"),
    [
        ({"participants": ["1", "99"]}, NothingSelectedError),
        ({"participants": ["3"]}, NothingSelectedError),
        ({"sessions": ["a", "z"]}, NothingSelectedError),
        ({"modalities": ["T2w", "FLIAR"]}, NothingSelectedError),
        ({"sessions": ["z"]}, NothingSelectedError),
        ({"filters": {"acquisition": "sag"}}, NothingSelectedError),
        ({"filters": {"aquisition": "cor"}}, UsageError),
        ({"filters": {"subject": []}}, UsageError),
        ({"filters": {"mine": {"run": 1}}}, UsageError),
    ],
    ids=str,
)
def test_selecting_nothing_or_by_an_unknown_key_is_an_error(root, selection, error):
    with pytest.raises(error):
        found(root, **selection)


def test_the_nearest_sidecar_wins_and_a_siblings_does_not_leak(root):
    (root / "T2w.json").write_text(
        '{"EchoTime": 1, "FlipAngle": 90, "SliceThickness": NaN}', encoding="utf-8-sig"
    )
    (root / "acq-sag_T2w.json").write_text('{"FlipAngle": 10}')
    (root / "sub-1/sub-1_T2w.json").write_text('{"EchoTime": 2}')
    anat_path(root, "sub-1_T2w.json").write_text('{"EchoTime": 3, "InversionTime": 9}')
    coronal, plain = (read_metadata(anat_path(root, name), root) for name in NAMES[:2])
    assert coronal.carried() == {"EchoTime": 2, "FlipAngle": 90}
    assert plain.carried() == {"EchoTime": 3, "FlipAngle": 90, "InversionTime": 9}
    assert plain.number("SliceThickness") is None


@pytest.mark.parametrize("text", ["", "{", "[1]", '{"SliceThickness": 3, "SliceThickness": 4}'])
def test_a_broken_sidecar_is_named(root, text):
    anat_path(root, "sub-1_T2w.json").write_text(text)
    with pytest.raises(SmoreError, match=r"sub-1_T2w\.json"):
        read_metadata(anat_path(root, NAMES[1]), root)


def test_different_sources_never_share_an_output_and_no_output_is_taken_again():
    rng, keys = random.Random(0), ["ses", "acq", "unheardof", "run", "res", "desc"]
    stems = {
        "_".join(["sub-1", *(f"{key}-{rng.choice('ab')}" for key in keys if rng.random() < 0.5), "T2w"])
        for _ in range(300)
    }
    outputs = [
        Name.of(output_path(Path("o"), Source(Path(f"b/{stem}.nii.gz"), Path("b")), "smore"))
        for stem in stems
    ]
    assert len({str(name) for name in outputs}) == len(stems)
    assert all(kind_by_name(name).kind == "output" and list(name.entities)[-1] == "desc" for name in outputs)


@pytest.mark.parametrize("parent", ["pet", "dwi", "func", "ses-1", "sub-7/anat", "run-2_acq-x"])
def test_the_folders_above_a_dataset_play_no_part(tmp_path, parent):
    root = write_dataset(tmp_path / parent / "bids", *NAMES)
    assert found(root, filters={"datatype": "anat", "session": None, "run": None}) == [0, 1, 5]
