"""A spec file as people save or type it gives the clean file's jobs."""

from pathlib import Path

import pytest

from risksweep import InputError
from support import cells, plan

CLEAN = """\
# café
data: {target: single_index, link: relu, noise: 0.001}
grid:
  n: [10, 1000]
  d: 4
algorithms:
  ridge: {model: random_features, solver: exact, m: 8, lam: 0.01, normalise: true}
"""


def read(content):
    Path("spec.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return cells("spec.yaml")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        "---\n" + CLEAN.rstrip(),
        CLEAN.replace("0.001", "1e-3").replace("1000", "1E3").replace("0.01", ".01"),
        CLEAN.replace("1000", "1_000").replace("d: 4", "d: '4'"),
        CLEAN.replace("link: relu", "link: ReLU").replace("random_features", "random-features"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("n: [10, 1000]", "n:\n    - 10\n    - 1000"),
        CLEAN.replace("ridge: {", "ridge: {<<: &base {m: 3}, "),
        CLEAN.replace("d: 4", "d: &size 4").replace("m: 8", "m: &size 8"),
    ],
)
def test_the_same_jobs(content):
    assert list(read(content).cell) == list(read(CLEAN).cell)


@pytest.mark.parametrize("label", ["1.10", "1e-3", "007", "no", "null", "2027-01-05", "👩\u200d🎨"])
def test_labels_and_names_stay_as_typed(label):
    assert set(read(f"name: {label}\n" + CLEAN.replace("ridge", label)).algorithm) == {label}
    assert plan("spec.yaml").grid.spec.name == label


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a spec is a mapping"),
        ("- 1\n", "a spec is a mapping"),
        (CLEAN.encode("cp1252"), "save it as UTF-8"),
        (CLEAN.replace("  d: 4", "\td: 4"), "line 5: found a tab"),
        (CLEAN.replace("  d: 4", "  n: 4"), 'line 5: found duplicate key "n"; keep one'),
        (CLEAN.replace("1000]", "1000"), "from line 4"),
        (CLEAN.replace("0.001", "0,001"), "write decimals with a point"),
        (CLEAN.replace("m: 8", "m:8"), "put a space after the colon"),
        (CLEAN.replace("  d: 4", "\xa0\xa0d: 4").replace("data: ", "data:\xa0"), "no-break space"),
        (CLEAN + "---\n" + CLEAN, "single document"),
        (CLEAN + "n_test: !!int ", "does not suit its !!tag"),
        (CLEAN + "where: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_be_read_names_itself_and_the_cause(content, message):
    with pytest.raises(InputError, match=r"^spec\.yaml: ") as error:
        read(content)
    assert message in str(error.value)
