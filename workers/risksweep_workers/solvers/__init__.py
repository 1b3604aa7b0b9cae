"""Training algorithms, by their `solver` in a spec."""

from risksweep_workers.solvers.adam import Adam
from risksweep_workers.solvers.base import Solver
from risksweep_workers.solvers.exact import Exact
from risksweep_workers.solvers.flow import Flow
from risksweep_workers.solvers.gd import GradientDescent
from risksweep_workers.solvers.lbfgs import LBFGS
from risksweep_workers.solvers.newton import Newton
from risksweep_workers.solvers.sgd import StochasticGradientDescent

SOLVERS: dict[str, type[Solver]] = {
    "exact": Exact,
    "gd": GradientDescent,
    "sgd": StochasticGradientDescent,
    "adam": Adam,
    "flow": Flow,
    "newton": Newton,
    "lbfgs": LBFGS,
}
