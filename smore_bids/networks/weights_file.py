"""Networks to and from safetensors, a format that holds numbers and cannot run code.

A file holds one network or several. Each tensor's name starts with its network's, as in
`saa.head.bias`, and the file's metadata gives each network's architecture.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError
from torch import Tensor, nn

from smore_bids._support.record import Record
from smore_bids.errors import BadDataError
from smore_bids.networks.edsr import EDSR
from smore_bids.networks.profile_estimator import ProfileEstimator
from smore_bids.networks.unet import SUB_SLICES, Architecture, UNet

_KEY = "smore"  # one key only: safetensors writes several in any order, which would change the file's hash

_BUILDERS: dict[str, Callable[[Architecture], nn.Module]] = {
    "saa": lambda architecture: UNet(3, architecture),
    "ssr": lambda architecture: UNet(3 + SUB_SLICES, architecture),
    "width": lambda _: ProfileEstimator(),
    **dict.fromkeys(("paper_saa", "paper_ssr", "edsr"), lambda _: EDSR()),
}


class Header(Record):
    """A weights file's metadata. A U-Net that it does not list has the default architecture."""

    architectures: dict[str, Architecture] = {}


def build_network(name: str, architecture: Architecture | None = None) -> nn.Module:
    """A network with random weights."""
    return _BUILDERS[name](architecture or Architecture())


def read_header(path: Path) -> str:
    with safetensors.safe_open(path, "pt") as file:
        return (file.metadata() or {}).get(_KEY, "{}")


def load_network(name: str, path: Path) -> nn.Module:
    try:
        header = Header.model_validate_json(read_header(path))
    except ValidationError as error:
        raise BadDataError(f"{path}: its architecture is not valid: {error.errors()[0]['msg']}") from None
    network, tensors = (
        build_network(name, header.architectures.get(name)),
        under(name, safetensors.torch.load_file(path)),
    )
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    if shapes != {key: tensor.shape for key, tensor in tensors.items()}:
        raise BadDataError(f"{path}: its tensors do not fit the {name} network")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise BadDataError(f"{path}: the {name} network has weights that are not finite")
    network.load_state_dict(tensors)
    return network


def checkpoint(name: str, network: nn.Module) -> bytes:
    """The content of a weights file with this one network."""
    architectures = {name: network.architecture} if isinstance(network, UNet) else {}
    return serialise(prefixed(name, network.state_dict()), Header(architectures=architectures))


def serialise(tensors: Mapping[str, Tensor], header: Header) -> bytes:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(on_host, {_KEY: header.model_dump_json()})


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`. It leaves out the tensors with another prefix."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
