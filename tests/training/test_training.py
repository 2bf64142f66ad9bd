import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from smore_bids.methods import guided
from smore_bids.methods import stack as stacks
from smore_bids.methods.registry import build_method
from smore_bids.networks.guidance import GuidanceNetwork
from smore_bids.physics.bloch import bloch_profile
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.settings import Settings
from smore_bids.training.optimiser import Optimiser, orthogonalised
from smore_bids.training.recipes import RECIPES
from smore_bids.training.sampling import PatchSampler
from smore_bids.training.trainer import Trainer


class NoHostTraffic(TorchDispatchMode):
    """Fails on what a CUDA graph cannot capture: reading values, or making tensors from them."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        assert name not in ("_local_scalar_dense", "lift_fresh", "nonzero", "masked_select"), name
        return function(*args, **(kwargs or {}))


class CapturableTrainer(Trainer):
    def step(self):
        with NoHostTraffic():
            return super().step()


@pytest.mark.parametrize(
    ("options", "profile"),
    [
        ({}, bloch_profile(1)),
        ({}, SliceProfile.truncation()),
        ({"from_scratch": True}, SliceProfile.named("flat-top", 3)),
        ({"preset": "paper"}, SliceProfile.named("gaussian", 1)),
    ],
)
def test_a_fine_tuning_step_needs_nothing_from_the_host(options, profile, monkeypatch):
    monkeypatch.setattr(stacks, "Trainer", CapturableTrainer)
    method = build_method(Settings(steps=1, batch_size=2, patch_size=8, **options), torch.device("cpu"))
    tuning = method.fine_tune(
        stacks.Stack(torch.rand(6, 12, 12), SliceSelection.of(profile, k=2, slices=6)), print
    )
    assert all(0 < curve[0] < 10 for curve in tuning.curves.values())


def test_a_guides_training_step_needs_nothing_from_the_host(monkeypatch):
    monkeypatch.setattr(guided, "Trainer", CapturableTrainer)
    stack = stacks.Stack(
        torch.rand(8, 16, 16), SliceSelection.of(SliceProfile.named("gaussian", 1), k=2, slices=8)
    )
    guide = guided.PlacedGuide(torch.rand(16, 16, 16), torch.ones(8, 16, 16), (1, 2))
    guidance = guided.Guidance(
        GuidanceNetwork(), stacks.Stack.interpolated, stack, stack.interpolated(), guide
    )
    assert 0 < guidance.train(1, (slice(0, 2), slice(0, 2)), print)[0] < 10


@pytest.mark.parametrize("name", RECIPES)
def test_a_pre_training_step_needs_nothing_from_the_host(name):
    network = RECIPES[name].build()
    loss = RECIPES[name].loss(network, PatchSampler([torch.rand(20, 20, 20)]), 1)
    assert 0 < CapturableTrainer(network, loss, rate=1e-3, steps=1).step() < 100


def test_small_layers_follow_torchs_adam_with_a_warm_up():
    ours, theirs = nn.Linear(3, 2), nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimiser, adam = Optimiser(ours), torch.optim.Adam(theirs.parameters(), 0.01, (0.9, 0.99))
    optimiser.rate.fill_(0.01)
    for step, x in enumerate(torch.randn(5, 4, 3, generator=torch.Generator().manual_seed(0)), 1):
        adam.param_groups[0]["lr"] = 0.01 * (1 - 0.9**step)
        optimiser.step(ours(x).square().sum())
        adam.zero_grad()
        theirs(x).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_orthogonalising_brings_all_singular_values_near_one():
    matrix = (
        torch.randn(2, 32, 200, generator=torch.Generator().manual_seed(0))
        * torch.linspace(1, 9, 32)[:, None]
    )
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert 0.6 < values.min() <= values.max() < 1.25
