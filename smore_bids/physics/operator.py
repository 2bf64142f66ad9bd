"""Linear operators with explicit adjoints, and their composition."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor


class Operator(ABC):
    """A linear map A and its adjoint, such that <A x, y> = <x, A^T y>. `A @ B` applies B first."""

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def adjoint(self, y: Tensor) -> Tensor: ...

    def __matmul__(self, first: "Operator") -> "Operator":
        return _Composition(self, first)


@dataclass(frozen=True)
class _Composition(Operator):
    second: Operator
    first: Operator

    def __call__(self, x: Tensor) -> Tensor:
        return self.second(self.first(x))

    def adjoint(self, y: Tensor) -> Tensor:
        return self.first.adjoint(self.second.adjoint(y))


class Identity(Operator):
    def __call__(self, x: Tensor) -> Tensor:
        return x.clone()

    def adjoint(self, y: Tensor) -> Tensor:
        return y.clone()


@dataclass(frozen=True)
class Difference(Operator):
    """(D x)[i] = x[i + 1] - x[i] along one axis, and 0 at its last sample."""

    axis: int

    def __call__(self, x: Tensor) -> Tensor:
        y, inner = torch.zeros_like(x), x.shape[self.axis] - 1
        torch.sub(
            x.narrow(self.axis, 1, inner), x.narrow(self.axis, 0, inner), out=y.narrow(self.axis, 0, inner)
        )
        return y

    def adjoint(self, y: Tensor) -> Tensor:
        x, inner = torch.zeros_like(y), y.shape[self.axis] - 1
        x.narrow(self.axis, 1, inner).add_(y.narrow(self.axis, 0, inner))
        x.narrow(self.axis, 0, inner).sub_(y.narrow(self.axis, 0, inner))
        return x
