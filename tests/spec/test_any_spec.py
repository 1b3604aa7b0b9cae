"""Whatever a spec holds, it is planned or it is refused with an InputError that names it."""

import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from risksweep import InputError
from risksweep_orchestrator.spec.catalogue import catalogue
from risksweep_orchestrator.spec.document import SECTIONS, TOP_LEVEL_SETTINGS
from support import plan, seeded, spec

SETTINGS = catalogue()
KEYS = [
    *(*SECTIONS, *TOP_LEVEL_SETTINGS, "tracking.runs"),
    *(f"grid.{key}" for key in ("n", "m", "seeds", "own")),
    *(f"data.{key}" for key in ("kind", "noise", "target", "blocks", "path", "x", "example")),
    *(f"report.{key}" for key in ("x", "y", "target", "verdict")),
    *("algorithms.ols", "algorithms.ols.solver", "algorithms.ols.model"),
]
WORDS = ["all", "gd", "log", "linear", "count", "step", "tune", "name", "n", "file", "risk", "a:b"]
EXPRESSIONS = ["= n", "= own", "= m / 0", "=", "= lam", "= solver", "= d ** 400", "= -n"]
EXTREMES = [10**12, 10**30, 10**400, 1e100, 1e308, -1e308, 5e-324, float("inf"), float("nan")]
ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 40)
    | st.sampled_from([0.4, *EXTREMES, *WORDS, *EXPRESSIONS])
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=2)
    ),
    max_leaves=6,
)


def assert_planned_or_refused(source, **options):
    try:
        outcome = plan(source, **options).grid.jobs > 0
    except InputError as error:
        outcome = str(error).startswith(("spec: ", "spec.yaml: "))
    assert outcome


@seeded(250)
@given(st.dictionaries(st.sampled_from(KEYS), ANYTHING, min_size=1, max_size=2))
def test_any_value_at_any_key(overrides):
    assert_planned_or_refused(spec(), overrides=overrides)


def allowed(key):
    """Values that the setting takes, out to its bounds, so that examples get past the parser."""
    setting = SETTINGS[key]
    if names := setting.schema.get("enum"):
        return st.sampled_from(list(names))
    if setting.kind in (bool, str):
        return st.sampled_from([True, False] if setting.kind is bool else ["1 x 1, 1 x 0.1"])
    low, high = setting.schema.get("minimum", 1e-300), setting.schema.get("maximum", 0.49)
    return st.sampled_from([low, high, min(high, 3), "= n / 4"])


def some(*keys):
    return {key: allowed(key) for key in keys}


OTHERS = st.sampled_from(sorted(SETTINGS)).flatmap(lambda key: st.fixed_dictionaries(some(key)))


@seeded(200)
@given(
    st.fixed_dictionaries(some("model"), optional=some("solver", "loss", "kind", "n", "m", "d")),
    st.lists(OTHERS, max_size=6),
)
def test_any_settings_together(algorithm, others):
    for setting in others:
        algorithm |= setting
    grid = {"n": 20, "m": 2, "d": 2, "lr": 0.1, "steps": 5, "time": 1, "horizon": 5}
    assert_planned_or_refused(spec(grid=grid, algorithms={"a": algorithm}))


TEXT = """\
name: typed
data: {target: single_index, noise: 0.1}
grid:
  n: [10, {log: [20, 40], count: 2}]
  d: &d 4
algorithms:
  a: {model: linear, m: "= d - 1", lam: {tune: [1, 1e-3]}}
where: m < n
"""
TYPED = [
    *"[]{}:,-?#|>'\"\\%@`\t\n \0\xa0\ufeff",
    *("*d", "&d ", "<<: ", "---\n", "%YAML 1.1\n---\n", "~", ".nan", "0x", "0o", "1_", "="),
    '"\\ud800"',
    *(f"!!{tag} " for tag in ("int", "float", "bool", "binary", "set", "omap", "map", "seq")),
]


@seeded(250)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(TYPED), st.booleans()), max_size=3))
def test_any_slip_of_the_keyboard(slips):
    pieces = re.findall(r"[\w.]+|\W", TEXT)
    for place, typed, replaces in slips:
        place %= len(pieces)
        pieces[place : place + replaces] = [typed]
    Path("spec.yaml").write_text("".join(pieces), encoding="utf-8")
    assert_planned_or_refused("spec.yaml")
