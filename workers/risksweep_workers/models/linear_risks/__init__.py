"""Exact risks of linear predictors, and the best of them, on the data that allow it."""

from risksweep_workers.distributions.base import Distribution, Measure
from risksweep_workers.models.linear_risks.base import LinearRisk
from risksweep_workers.models.linear_risks.margins import Margins
from risksweep_workers.models.linear_risks.residuals import Residuals
from risksweep_workers.models.linear_risks.squares import CloudSquares, TeacherSquares

FORMS: tuple[type[LinearRisk], ...] = (TeacherSquares, CloudSquares, Residuals, Margins)


def closed_form(data: Distribution, measure: Measure) -> type[LinearRisk] | None:
    return next((form for form in FORMS if form.covers(data, measure)), None)
