import random

import pytest
import yaml

from smore_bids import Settings, SmoreError
from smore_bids.cli import bids_app, pretrain
from smore_bids.cli.common import settings_from
from smore_bids.cli.config import read_config
from smore_bids.settings import PRESETS
from smore_bids.training.recipes import RECIPES


def from_command_line(*flags):
    return settings_from(bids_app.build_parser().parse_args(["in", "out", "participant", *map(str, flags)]))


def test_flags_win_over_the_file_and_the_file_over_the_preset(tmp_path):
    (tmp_path / "c.yaml").write_text("preset: fast\nseed: 3\nsteps: 7\nn4: true\nweights: w.safetensors\n")
    settings = from_command_line("--config", tmp_path / "c.yaml", "--seed", "0", "--no-n4")
    assert settings == Settings(preset="fast", steps=7, n4=False, weights=tmp_path / "w.safetensors")
    assert (settings.recipe.steps, settings.recipe.batch_size) == (7, PRESETS["fast"].batch_size)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it_means_what_it_says(encoding, tmp_path):
    text = "Preset: Fast \r\nno-n4: Yes\r\n--seed: 010\r\nlearning-rate: 1e-4\r\n"
    text += 'slice_thickness: "4"\r\nsteps:\r\n'
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    expected = Settings(preset="fast", n4=False, seed=10, learning_rate=1e-4, slice_thickness=4)
    assert Settings(**read_config(tmp_path / "c.yaml")) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("presets: fast", "unknown setting 'presets'; did you mean 'preset'"),
        ("seed: 1\nseed: 2", "seed is given twice"),
        ("slice_thickness: 4,5", "slice_thickness must be a number"),
        ("slice_thickness: .nan", "slice_thickness must be a number"),
        ("steps: 2.5", "whole number"),
        ("preset: [", "not valid YAML"),
        ("preset:fast", "must hold lines"),
        ("settings:\n  seed: 1", "line 2"),
        ("seed: !!python/object/apply:os.getpid []", "seed must be a number"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(text, cause, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(SmoreError, match=rf"c\.yaml: .*{cause}"):
        read_config(tmp_path / "c.yaml")


@pytest.mark.parametrize("seed", range(20))
def test_a_sidecars_settings_are_a_config_file_for_the_same_run(seed, tmp_path):
    rng = random.Random(seed)
    settings = Settings(
        preset=rng.choice(list(PRESETS)),
        seed=rng.randrange(2**32),
        n4=rng.choice([None, True, False]),
        slice_thickness=rng.choice([None, rng.uniform(0.01, 9)]),
        training_rotations=rng.choice([None, [rng.uniform(-360, 360) for _ in range(3)]]),
    )
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(settings.as_json()))
    assert Settings(**read_config(tmp_path / "c.yaml")).as_json() == settings.as_json()


@pytest.mark.parametrize(
    "options",
    [
        {"output_resolution": 1, "reference": "a.nii"},
        {"from_scratch": True, "preset": "bspline"},
        {"from_scratch": True, "weights": "w"},
        {"inference_rotations": [45]},
        {"fba_exponent": 11},
        {"slice_profile_file": "p.txt", "slice_thickness": 3},
        {"device": "gpu"},
    ],
    ids=str,
)
def test_settings_that_cannot_be_honoured_are_refused(options):
    with pytest.raises(SmoreError, match=next(iter(options))):
        Settings(**options)


def test_the_pretrain_command_offers_every_recipe():
    assert tuple(RECIPES) == pretrain.NETWORKS
