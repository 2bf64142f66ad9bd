import pytest
import torch
from torch import nn

from smore_bids.training.early_stopping import train_while_it_pays
from smore_bids.training.recipes import slice_noise


def tuned(withheld_target, most_steps=640):
    """One weight, which starts at 0 and is pulled to 10 by 0.01 a step."""
    network, shares = nn.Linear(1, 1, bias=False), []
    nn.init.zeros_(network.weight)
    tuning = train_while_it_pays(
        network,
        lambda: (network.weight - 10).abs().sum(),
        lambda: 0.1 + abs(network.weight.item() - withheld_target),
        rate=0.01,
        most_steps=most_steps,
        least_gain=0.1,
        advance=shares.append,
    )
    assert sum(shares) == pytest.approx(1)
    return tuning, network.weight.item()


def test_training_that_harms_the_withheld_data_stops_at_once_and_is_undone():
    tuning, weight = tuned(-1)
    assert (tuning.steps, tuning.kept_steps, tuning.worth, weight) == (20, 0, 0, 0)


def test_training_goes_on_while_it_pays_and_keeps_its_best_round():
    tuning, weight = tuned(1.1)
    assert (tuning.steps, tuning.kept_steps) == (320, 160)
    assert weight == pytest.approx(1.1, abs=0.1) and tuning.worth > 15
    assert tuned(3, most_steps=50)[0].steps == 50


def test_simulated_noise_is_correlated_within_slices_and_not_between_them():
    torch.manual_seed(0)
    noise = slice_noise((64, 8, 24, 24), torch.device("cpu"))
    between, down, across = ((noise * noise.roll(1, axis)).mean().item() for axis in (1, 2, 3))
    assert noise.std() == pytest.approx(1, abs=0.02) and abs(between) < 0.02 and min(down, across) > 0.25
