"""Data distributions, by their `kind` in a spec."""

from risksweep_workers.distributions.base import Distribution
from risksweep_workers.distributions.mixture import Mixture
from risksweep_workers.distributions.table.distribution import Table
from risksweep_workers.distributions.teacher import Teacher

DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "teacher": Teacher,
    "mixture": Mixture,
    "file": Table,
}
