"""Try a cell's data, loss and score at planning, where they are the user's own."""

from typing import TYPE_CHECKING

from risksweep_workers.custom.code import CodeError
from risksweep_workers.custom.distribution import CustomDistribution
from risksweep_workers.custom.loss import CustomLoss, CustomScore
from risksweep_workers.distributions.targets import CustomTarget
from risksweep_workers.distributions.teacher import Teacher
from risksweep_workers.settings import Refusal

if TYPE_CHECKING:
    from risksweep_workers.cell import Cell


def code_refusal(cell: Cell) -> Refusal | None:
    data, key = cell.data, "kind"
    try:
        if isinstance(data, CustomDistribution):
            data.check()
        key = "target"
        if isinstance(data, Teacher) and isinstance(data.target, CustomTarget):
            data.target.check(data.inputs, data.d)
        key = "score"
        if isinstance(cell.score, CustomScore):
            cell.score.check(data)
        key = "loss"
        if isinstance(cell.loss, CustomLoss):
            cell.loss.check(data)
            return _unknown_of_loss(cell, cell.loss)
    except CodeError as error:
        return Refusal(key, str(error))
    return None


def _unknown_of_loss(cell: Cell, loss: CustomLoss) -> Refusal | None:
    """Refuse what would need to know more of the loss than it declares."""
    name, settings, curvature = loss.loss_code.name, cell.settings, loss.curvature
    if cell.model.rule:
        problem = f"{settings['model']} needs a loss's best constant, which is unknown for {name}"
        return Refusal("loss", f"{problem}; give it as score")
    if settings.get("lr", 0) is None and (curvature is None or curvature == float("inf")):
        remedy = "give one, such as lr: 0.05, or declare a bound as its `curvature`"
        return Refusal("lr", f"{name} has no known curvature, and so no default rate; {remedy}")
    if cell.solver.needs_smoothness and curvature is None:
        remedy = "if it has no kink, declare its `curvature` (math.inf will do); else use gd or sgd"
        return Refusal("loss", f"{settings['solver']} needs {name} to be smooth; {remedy}")
    for key, wanted in (("objective", "population"), ("gradient_noise", True)):
        if settings.get(key) == wanted:
            return Refusal(key, f"needs the label integrated out, which {name} does not allow")
    return None
