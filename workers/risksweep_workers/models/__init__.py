"""Hypothesis classes, by their `model` in a spec."""

from risksweep_workers.models.base import Model
from risksweep_workers.models.linear import Linear
from risksweep_workers.models.random_features import RandomFeatures
from risksweep_workers.models.two_layer import TwoLayer

MODELS: dict[str, type[Model]] = {
    "linear": Linear,
    "random_features": RandomFeatures,
    "two_layer": TwoLayer,
}
