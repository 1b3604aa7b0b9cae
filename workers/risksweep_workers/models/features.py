"""What all models that are linear in θ share: f(x) = ⟨θ, φ(x)⟩."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from risksweep_workers.distributions.gaussian import GaussianIndex
from risksweep_workers.linalg import matmul
from risksweep_workers.losses import Loss
from risksweep_workers.models.base import Family, Gradient, Model, Thetas


@dataclass(frozen=True, kw_only=True)
class FeatureModel(Model):
    linear_in_theta = True
    nested = True

    def n_params(self, d: int) -> int:
        return self.m + self.intercept

    def width(self, d: int) -> int:
        return self.n_params(d)


class Features(Family):
    def __init__(self, model: Model, population: GaussianIndex, seeds: Sequence[int]) -> None:
        super().__init__(population, seeds)
        self.intercept = model.intercept

    @abstractmethod
    def features(self, x: Annotated[Tensor, "seed n d"]) -> Annotated[Tensor, "seed n m"]: ...

    def lift(self, x: Tensor) -> Tensor:
        return after_ones(self.features(x)) if self.intercept else self.features(x)

    def predict(self, lifted: Tensor, theta: Thetas) -> Tensor:
        return matmul(theta, lifted[..., : theta.shape[-1]].mT)

    def start(self, n_params: int) -> Tensor:
        return self.population.sd.new_zeros(len(self.seeds), n_params)

    def gradient(self, theta: Tensor, loss: Loss, out: Tensor) -> Gradient:
        row, d_row = theta.unsqueeze(-2), out.unsqueeze(-2)

        def write(lifted: Tensor, y: Tensor) -> None:
            matmul(loss.gradient(matmul(row, lifted.mT), y.unsqueeze(-2)), lifted, d_row)

        return write


def after_ones(columns: Annotated[Tensor, "... k"]) -> Annotated[Tensor, "... 1+k"]:
    return torch.cat([torch.ones_like(columns[..., :1]), columns], dim=-1)
