"""The implementation of each method, and its starting weights."""

from collections.abc import Callable

import torch
from torch import nn

from smore_bids import presets, weights
from smore_bids.methods.cascade import CascadeMethod
from smore_bids.methods.paper import BSplineMethod, PaperMethod
from smore_bids.methods.stack import Method
from smore_bids.networks.unet import Architecture
from smore_bids.networks.weights_file import build_network, load_network
from smore_bids.settings import Settings

_IMPLEMENTATIONS: dict[presets.MethodTraits, Callable[[presets.Preset, dict[str, nn.Module]], Method]] = {
    presets.CASCADE: CascadeMethod,
    presets.PAPER: PaperMethod,
    presets.EDSR: PaperMethod,
    presets.BSPLINE: BSplineMethod,
}


def build_method(settings: Settings, device: torch.device) -> Method:
    """From scratch, only the acquired planes can be trained on, so a U-Net is then planar."""

    def network(name: str) -> nn.Module:
        if settings.from_scratch:
            return build_network(name, Architecture(planar=True))
        return load_network(name, weights.locate(name, settings.weights))

    networks = {role: network(name).to(device) for role, name in settings.method.networks.items()}
    return _IMPLEMENTATIONS[settings.method](settings.recipe, networks)
