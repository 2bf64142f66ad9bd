import torch

from smore_bids.methods.multiview import EDGE, PRIOR, SMOOTHNESS, Observation, solve
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection


def test_the_fit_comes_close_to_the_minimum_that_l_bfgs_finds():
    generator, shape = torch.manual_seed(0), (12, 15, 18)
    start = (torch.arange(18) > 8) + 0.02 * torch.randn(shape, generator=generator)
    stacks = []
    for order in ([0, 1, 2], [2, 0, 1]):
        acquisition = SliceSelection.of(SliceProfile.named("gaussian", 1), k=3, slices=shape[order[0]] // 3)
        residual = acquisition(0.05 * torch.randn(shape, generator=generator).permute(order)[None])[0]
        trust = torch.rand(residual.shape, generator=generator)
        stacks.append((order, Observation(acquisition, torch.eye(4)[:3, [*order, 3]], residual, trust)))

    def objective(x):
        squares = sum(x.diff(dim=axis, append=x.narrow(axis, -1, 1)) ** 2 for axis in range(3))
        total = PRIOR * (x - start).square().sum() + SMOOTHNESS * (1 + squares / EDGE**2).sqrt().sum()
        for order, seen in stacks:
            misfit = seen.acquisition((x - start).permute(order)[None])[0] - seen.residual
            total = total + 3 * (seen.trust * misfit**2).sum()
        return total

    exact = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([exact], max_iter=200, line_search_fn="strong_wolfe")
    optimiser.step(lambda: (optimiser.zero_grad(), (value := objective(exact)).backward(), value)[-1])
    found = solve(start, [seen for _, seen in stacks])
    assert objective(start) - objective(found) > 0.97 * (objective(start) - objective(exact))
