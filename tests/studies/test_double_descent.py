"""The built-in study shows what its first line says."""

import numpy as np

from risksweep.studies import studies, summary


def test_the_summary_fits_a_line():
    assert len(summary(studies()["double-descent"])) < 80


def test_the_study_shows_both_descents_the_peak_and_its_removal(study):
    curves = study("double-descent", {"grid.seeds": 7}).curves
    for n, cells in curves.groupby("n"):
        plain, ridge = (
            cells[cells.algorithm == label].set_index("m").sort_index()
            for label in ("min-norm", "ridge")
        )
        risk = plain.risk_median
        first_minimum = risk.loc[:n].min()
        assert first_minimum < risk.iloc[0] / 2.5
        assert risk.idxmax() == n
        assert risk[n] > 10 * risk.iloc[0]
        assert risk.iloc[-1] < first_minimum / 1.5
        assert (plain.train_risk_median.loc[n:] < 1e-15).all()

        assert (ridge.risk_median < 1.05 * ridge.risk_median.cummin()).all()

        # The first descent is approximation's, and the peak and the second are estimation's.
        assert (np.diff(plain.approximation_mean) <= 0).all()
        assert plain.approximation_mean.iloc[0] > 10 * plain.estimation_mean.iloc[0]
        assert plain.estimation_median[n] > 10 * plain.approximation_median[n]
