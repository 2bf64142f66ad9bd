import pytest
import torch

from smore_bids.methods.augmentation import augmentations
from smore_bids.methods.cascade import CascadeMethod
from smore_bids.methods.registry import build_method
from smore_bids.methods.stack import Stack
from smore_bids.networks import cascade
from smore_bids.networks import device as devices
from smore_bids.networks.tiling import plan_tiles
from smore_bids.networks.unet import HALO, PLANAR_HALO, STRIDE
from smore_bids.physics.slice_profile import SliceProfile
from smore_bids.physics.slice_selection import SliceSelection
from smore_bids.settings import Settings
from smore_bids.training import optimiser
from tests.support import small_case, voxels

CPU = torch.device("cpu")


def ignore(_):
    pass


def stack_of(slices, k=4):
    return Stack(slices, SliceSelection.of(SliceProfile.named("gaussian", 1), k=k, slices=len(slices)))


@pytest.mark.parametrize(
    ("shape", "from_scratch"),
    [((4, 150, 9), False), ((4, 9, 150), False), ((70, 8, 8), False), ((70, 8, 8), True)],
)
def test_tiles_give_the_result_of_the_whole(shape, from_scratch):
    settings = Settings(inference_rotations=[0], from_scratch=from_scratch)
    stack = stack_of(torch.rand(shape, generator=torch.Generator().manual_seed(0)))
    whole, limit = build_method(settings, CPU), stack.slices.numel() * 2 // 3
    pieces = CascadeMethod(settings.recipe, whole.networks, tile_voxels=limit)
    assert len(plan_tiles(shape, PLANAR_HALO, STRIDE, limit)) > 1
    torch.testing.assert_close(pieces.predict(stack, ignore), whole.predict(stack, ignore), atol=2e-5, rtol=0)


@pytest.mark.parametrize("shape", [(70, 512, 512), (36, 256, 256), (600, 128, 96), (20, 1024, 1024)])
def test_tiles_stay_within_the_limit_and_cover_each_voxel_once(shape):
    covered = torch.zeros(shape, dtype=torch.uint8)
    for tile in plan_tiles(shape, HALO, STRIDE, 2_400_000):
        reads, cores = zip(*tile, strict=True)
        assert covered[reads].numel() <= 2_400_000
        covered[cores] += 1
    assert (covered == 1).all()


def test_eight_views_differ_and_each_is_undone():
    fine = torch.arange(3 * 8 * 4 * 5).view(24, 4, 5)

    def as_sub_slices(volume):
        return volume.unflatten(0, (3, 8)).transpose(0, 1)

    eight = augmentations([0, 90, 180, 270] * 2)
    assert len({tuple(view.apply(fine).flatten().tolist()) for view in eight}) == 8
    for view in eight:
        assert torch.equal(view.undo(as_sub_slices(view.apply(fine))), as_sub_slices(fine))


@pytest.mark.parametrize("seed", range(8))
def test_a_magnified_view_samples_the_same_cosine_and_is_undone(seed):
    generator, view = torch.manual_seed(seed), augmentations([0] * 10)[9]
    height, width = torch.randint(8, 200, (2,), generator=generator).tolist()

    def wave(*shape):
        rows, columns = (torch.cos(torch.pi * 5 * (torch.arange(n) + 0.5) / n) for n in shape)
        return (1 + torch.outer(rows, columns))[None, None]

    magnified = view.apply(wave(height, width))
    torch.testing.assert_close(magnified, wave(round(1.2 * height), round(1.2 * width)), atol=2e-4, rtol=0)
    noise = torch.randn(1, 1, height, width, generator=generator)
    torch.testing.assert_close(view.undo(view.apply(noise)), noise, atol=1e-3, rtol=0)


def test_bfloat16_stays_close_to_float32(monkeypatch):
    stack = stack_of(torch.from_numpy(voxels(small_case().scan)).movedim(2, 0)[:6, 8:24, 8:24] / 1000)
    results = []
    for dtype in (torch.float32, torch.bfloat16):
        for module in (devices, optimiser):
            monkeypatch.setattr(module, "fast_dtype", lambda _, dtype=dtype: dtype)
        method = build_method(Settings(steps=1, batch_size=1, patch_size=8, inference_rotations=[0]), CPU)
        with devices.reproducible(CPU, 0):
            method.fine_tune(stack, ignore)
        results.append(method.predict(stack, ignore))
    assert 0 < (results[0] - results[1]).std() < 0.01


@pytest.mark.parametrize(("from_scratch", "share"), [(False, 0.7), (True, 1.0)])
def test_only_pretrained_weights_are_pulled_back_to_their_start(from_scratch, share):
    stack = stack_of(torch.from_numpy(voxels(small_case().scan)).movedim(2, 0)[:6, 8:24, 8:24] / 1000)

    def change(**options):
        with devices.reproducible(CPU, 0):
            method = build_method(
                settings := Settings(steps=2, batch_size=1, patch_size=8, from_scratch=from_scratch), CPU
            )
            method = CascadeMethod(settings.recipe, method.networks, **options)
            weights = [weight for network in method.networks.values() for weight in network.parameters()]
            start = torch.cat([weight.flatten() for weight in weights])
            method.fine_tune(stack, ignore)
        return torch.cat([weight.flatten() for weight in weights]) - start

    kept, whole = change(), change(tuned_share=1)
    assert whole.abs().max() > 1e-4
    torch.testing.assert_close(kept, share * whole, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("width", "slices", "stacks"), [(2.0, 30, 1), (2.1, 30, 2), (4.0, 30, 2), (4.0, 3, 1)]
)
def test_heavy_overlap_is_split_into_stacks_of_two_or_more_slices(width, slices, stacks):
    assert (
        cascade.interleaves(SliceSelection.of(SliceProfile.named("flat-top", width), k=2, slices=slices))
        == stacks
    )
