"""Networks to and from safetensors, a format that holds numbers and cannot run code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from smore_bids.errors import BadDataError


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`, which leaves out the tensors with another prefix."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}


def serialise(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save(
        {name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata
    )


def load_into(network: nn.Module, name: str, path: Path) -> None:
    tensors = under(name, safetensors.torch.load_file(path))
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    if shapes != {key: tensor.shape for key, tensor in tensors.items()}:
        raise BadDataError(f"{path}: its tensors do not fit the {name} network")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise BadDataError(f"{path}: the {name} network has weights that are not finite")
    network.load_state_dict(tensors)
