"""Hypothesis classes, by their `model` in a spec."""

from risksweep_workers.models.base import Model
from risksweep_workers.models.bases.intervals import Spline, Wavelet
from risksweep_workers.models.bases.products import Polynomial, Trigonometric
from risksweep_workers.models.features import FeatureModel
from risksweep_workers.models.fourier_features import FourierFeatures
from risksweep_workers.models.glm.model import FEATURES, Glm
from risksweep_workers.models.kernels.machine import KernelMachine
from risksweep_workers.models.linear import Linear
from risksweep_workers.models.local.knn import NearestNeighbours
from risksweep_workers.models.local.memoriser import Memoriser
from risksweep_workers.models.local.piecewise import PiecewiseConstant
from risksweep_workers.models.networks.model import Mlp, TwoLayer
from risksweep_workers.models.random_features import RandomFeatures

MODELS: dict[str, type[Model]] = {
    "linear": Linear,
    "random_features": RandomFeatures,
    "fourier_features": FourierFeatures,
    "polynomial": Polynomial,
    "trigonometric": Trigonometric,
    "wavelet": Wavelet,
    "spline": Spline,
    "kernel": KernelMachine,
    "glm": Glm,
    "two_layer": TwoLayer,
    "mlp": Mlp,
    "piecewise_constant": PiecewiseConstant,
    "knn": NearestNeighbours,
    "memoriser": Memoriser,
}
FEATURES.update({name: kind for name, kind in MODELS.items() if issubclass(kind, FeatureModel)})
