"""The descriptor, the lock and the image's files agree with the package."""

import json
import re
import shlex
import tomllib

import boutiques
import pytest
from packaging.requirements import Requirement

from smore_bids import Settings, __version__
from smore_bids.boutiques import descriptor
from smore_bids.cli.bids_app import build_parser
from smore_bids.cli.common import settings_from
from tests.cluster.helpers import REPOSITORY

DESCRIPTOR = REPOSITORY / "boutiques.json"


def test_the_descriptor_is_current():
    assert json.loads(DESCRIPTOR.read_text()) == descriptor(), (
        "renew it: python -m smore_bids.boutiques > boutiques.json"
    )


def test_the_descriptor_is_valid():
    boutiques.bosh(["validate", str(DESCRIPTOR)])  # it raises on any fault


def test_the_parser_understands_the_command_that_boutiques_builds():
    invocation = {"InputDataset": "/my data", "OutputLocation": "/out", "AnalysisLevel": "participant"}
    invocation |= {"SubjectLabel": ["01", "02"], "overwrite": True, "no_n4": True, "seed": 3}
    invocation |= {"preset": "fast", "slice_thickness": 4.5, "training_rotations": "0,45"}
    simulated = boutiques.bosh(["exec", "simulate", str(DESCRIPTOR), "-i", json.dumps(invocation)])
    program, *words = shlex.split(simulated.stdout)
    arguments = build_parser().parse_args(words)
    assert (program, str(arguments.bids_dir), str(arguments.output_dir)) == ("smore-bids", "/my data", "/out")
    assert arguments.participant_label == ["01", "02"] and arguments.overwrite
    expected = Settings(preset="fast", n4=False, seed=3, slice_thickness=4.5, training_rotations=(0, 45))
    assert settings_from(arguments) == expected


def test_the_lock_satisfies_every_dependency():
    lock = dict(re.findall(r"(.+)==(.+)", (REPOSITORY / "docker/requirements.txt").read_text()))
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert lock.get(requirement.name, "0") in requirement.specifier, f"{requirement}: run docker/lock.sh"


@pytest.mark.parametrize("name", ["Dockerfile", "singularity.def", "docs/containers.md"])
def test_image_tags_and_labels_give_the_package_version(name):
    text = (REPOSITORY / name).read_text()
    assert set(re.findall(r"(?:smore-bids:|VERSION=)(\d+\.\d+\.\d+)", text)) == {__version__}
