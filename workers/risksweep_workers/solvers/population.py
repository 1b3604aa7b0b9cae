"""The population risk of a training row, as something to differentiate."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, NamedTuple

from torch import Tensor

from risksweep_workers.cost import blocks
from risksweep_workers.distributions.base import Population, Rows
from risksweep_workers.models.features import Features
from risksweep_workers.solvers.iterative import Lifted, as_seen
from risksweep_workers.trial import Trial

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


class Quadratic(NamedTuple):
    """R(θ) = ½⟨θ, gram·θ⟩ − ⟨θ, cross⟩, summed over the outputs, up to a constant."""

    gram: Annotated[Tensor, "seed width width"]
    cross: Annotated[Tensor, "seed width output"]


def training_law(trial: Trial) -> Population:
    return trial.data.training_population(trial.population)


def exact_quadratic(trial: Trial, cell: Cell) -> Quadratic | None:
    """The risk in the cell's own units, where it is quadratic and its moments are known."""
    family, width = trial.family, cell.model.width(cell.shape)
    if not (cell.loss.quadratic and isinstance(family, Features)):
        return None
    moments = family.moments if training_law(trial) is trial.population else None
    if moments is None or moments.gram.shape[-1] < width:
        return None
    cross = moments.cross.reshape(len(moments.cross), moments.gram.shape[-1], -1)
    gram, cross = as_seen(as_seen(moments.gram, cell).mT, cell), as_seen(cross.mT, cell).mT
    return Quadratic(*(each.expand(len(trial.seeds), -1, -1) for each in (gram, cross)))


def lifted_blocks(
    trial: Trial, cell: Cell, x: Rows, values: int = 0
) -> Iterator[tuple[slice, Lifted]]:
    """Lift new inputs in blocks, with room for this many more values for each row and seed."""
    seeds = len(trial.seeds)
    for rows in blocks(x.shape[1], seeds * max(trial.lifted.shape[-1], values)):
        yield rows, as_seen(trial.family.lift(x[:, rows].expand(seeds, -1, -1)), cell)
