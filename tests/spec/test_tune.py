"""{tune: […]} and `score` in a spec."""

import pytest

from risksweep import InputError
from support import cells, spec, sweep


def ridge(**settings):
    return spec(algorithms={"ridge": {"model": "linear", **settings}})


def test_a_tuned_setting_is_one_curve_with_the_choice_in_its_own_column():
    found = sweep(ridge(lam=[0, {"tune": [{"log": [0.01, 1], "count": 3}, "= 1 / n"]}]))
    tuned = found.results[found.results.tuned.notna()]
    assert len(tuned) == len(found.results) / 2 == 12
    assert tuned.lam.isna().all()
    assert set(tuned[tuned.n == 10].tuned) == {'{"lam": [1.0, 0.1, 0.01]}'}
    assert set(tuned.lam_chosen) <= {0.01, 1 / 30, 0.1, 1}
    assert found.results[found.results.lam == 0].lam_chosen.isna().all()


def test_findings_list_candidates_only_to_tell_two_lists_apart():
    def said(*lists):
        found = sweep(ridge(lam=[0, *({"tune": values} for values in lists)])).findings
        return " ".join(finding["sentence"] for finding in found)

    assert "lam = tuned)" in said([0.1, 1])
    assert "lam = tuned in [0.1, 1])" in said([0.1, 1], [2, 3])


def test_the_order_of_candidates_does_not_change_the_key():
    first, second, third = (
        cells(ridge(lam={"tune": values})).cell.tolist()
        for values in ([0.1, 1], [1.0, "1e-1", 1], [0.1, 2])
    )
    assert first == second
    assert not set(first) & set(third)


def test_too_few_rows_to_validate_on_are_dropped():
    assert cells(ridge(lam={"tune": [0, 1]}, n=[4, 5])).n.unique().tolist() == [5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m": {"tune": [1, 2]}}, "ridge.m: cannot be tuned, as only lam, lr, steps can"),
        ({"lam": {"tune": [1]}}, "ridge.lam: write {tune: [1, 10, 100]}"),
        ({"lam": {"tune": [1, {"tune": [2, 3]}]}}, "ridge.lam: write {tune"),
        ({"lam": {"tune": [1, 2], "count": 3}}, "ridge.lam: write {tune"),
        ({"lam": {"tune": [1, -2]}}, "ridge.lam: must be a number, at least 0"),
        ({"lam": {"tune": [1, "= -n"]}}, "which is what '-n' gives"),
        ({"lam": {"tuen": [1, 2]}}, "did you mean 'tune'"),
        (
            {"solver": "gd", "steps": {"tune": [1, 2]}, "lr": "= 1 / steps"},
            "ridge.lr: is computed from steps, which is tuned",
        ),
        ({"score": "zero_one"}, "ridge.score: zero_one is for classes"),
        ({"score": "absolute", "bias_variance": True}, "add score: square"),
    ],
)
def test_mistakes_name_the_key(settings, message):
    with pytest.raises(InputError) as raised:
        cells(ridge(**settings))
    assert message in str(raised.value)


def test_the_score_follows_each_loss_unless_it_is_given():
    losses = ["square", {"name": "huber", "delta": 0.5}]
    assert cells(spec(loss=losses)).score.unique().tolist() == ["square", "huber"]
    found = cells(spec(loss=losses, score="absolute"))
    assert set(zip(found.loss, found.score, strict=True)) == {
        ("square", "absolute"),
        ("huber", "absolute"),
    }
