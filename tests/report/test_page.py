"""The page and its files, for ordinary sweeps and awkward ones."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import risksweep
from risksweep_orchestrator.analysis.curves import curves_of
from risksweep_orchestrator.analysis.summary import lowest_points, summary_rows
from risksweep_orchestrator.analysis.tables import Tables
from risksweep_orchestrator.report.page import write_report
from support import spec, sweep

OLS = {"model": "linear", "solver": "exact"}
FEATURES = {"model": "random_features", "solver": "exact"}
EMBEDDED = "data:image/svg+xml;base64,"


class Page(HTMLParser):
    """A folder's report, as a browser would take it."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(self.text.split())
        self.figures = [base64.b64decode(link.removeprefix(EMBEDDED)) for link in self.links]
        self.figure_texts = [
            [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]
            for svg in self.figures
        ]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        self.text += " " * (tag in ("td", "th"))


def figure_names(folder):
    return sorted(path.name for path in (folder / "figures").iterdir())


def test_the_page_stands_alone_and_describes_the_sweep():
    result = sweep(spec(grid={"n": [10, 30], "m": [2, 5, 9], "d": 5, "seeds": 3}))
    page = Page(result.folder)
    assert not page.tags & {"script", "link", "a", "iframe", "object"}
    assert not re.search(r"https?:|url\(|@import", page.source)
    assert [link.startswith(EMBEDDED) for link in page.links] == [True] * 3
    for name, svg in zip(["risk", "decomposition", "estimation-terms"], page.figures, strict=True):
        assert (result.folder / "figures" / f"{name}.svg").read_bytes().endswith(svg)
        assert not re.search(rb'href="[^#]|url\([^#]|<script', svg)

    lowest = result.results.query("n == 30").groupby("m").risk.median()
    assert f"ols, n = 30 m = {lowest.idxmin()} {lowest.min():.4g}" in page.text
    assert "12 jobs in 2 curves, with 3 seeds a cell" in page.text
    assert "12 stored (0 diverged), 0 failed, 0 missing" in page.text
    assert "noise: 0.5" in page.text
    assert "The risk is exact, from a closed form, in 12 jobs" in page.text
    assert "a linear model needs m ≤ d" in page.text
    assert " ".join((result.folder / "resolved.yaml").read_text().split()) in page.text
    assert "Heavy tails" not in page.text

    write_report(Tables.of(result.folder))
    assert Page(result.folder).source == page.source


def test_an_infinite_mean_is_said_in_words():
    result = sweep(spec(grid={"n": [20, 37, 39, 40, 41, 80], "d": 40, "seeds": 5}))
    text = Page(result.folder).text
    assert "read the median there" in text
    assert re.search(r"The mean risk is infinite [^:]*: ols: at n = 39, 40, 41 The", text)
    assert re.search(r"The variance of the risk is infinite [^:]*: ols: at n = 37 Where", text)


def test_sampled_risks_and_bounds_are_named():
    grid = {"n": 20, "m": [2, 4], "d": 3, "seeds": 2}
    algorithms = {"tanh": FEATURES | {"activation": "tanh"}}
    page = Page(sweep(spec(grid=grid, algorithms=algorithms, n_test=500)).folder)
    assert "sampled on a test set in 4 jobs, with a median standard error of" in page.text
    assert "only an upper bound in 4 jobs. That makes approximation too high" in page.text
    assert "best in class is a bound" in page.figure_texts[1]


def test_labels_stay_text():
    labels = ["<script>alert(1)</script>", "$x^$", "_a", "岭回归", "a & b {{ 1 }}"]
    long = "long 岭回归 " * 10 + "name"
    algorithms = dict.fromkeys([*labels, long], OLS)
    page = Page(sweep(spec(grid={"n": [10, 30], "d": 5, "seeds": 2}, algorithms=algorithms)).folder)
    assert "script" not in page.tags
    assert all(label in page.text for label in algorithms)
    for texts in page.figure_texts:
        assert set(labels) <= set(texts)
        assert long not in texts  # it is wrapped or shortened


def test_stale_figures_go_and_a_users_files_stay():
    folder = sweep(spec(), out="out").folder
    figures = folder / "figures"
    (figures / "copy.svg").write_bytes((figures / "estimation-terms.svg").read_bytes())
    (figures / "risk.svg").write_text("mine")

    sweep(spec(decompose=False), out="out")
    assert figure_names(folder) == ["copy.svg", "risk.pdf", "risk.png", "risk.svg"]
    assert (figures / "risk.svg").read_text() == "mine"
    page = Page(folder)
    assert len(page.figures) == 1
    assert "Not saved, as figures/risk.svg is a file of your own" in page.text
    assert "The decomposition is left out" in page.text


def test_an_unfinished_sweep_says_so():
    sweep(spec(grid={"n": 10, "m": 2, "d": 5, "seeds": 2}), out="out")
    (first,) = risksweep.load("out").folder.glob("parts/*.parquet")
    folder = sweep(spec(), out="out").folder
    for part in set(folder.glob("parts/*.parquet")) - {first}:
        part.unlink()
    write_report(Tables.of(folder))
    assert "10 missing. This sweep is unfinished" in Page(folder).text
    assert len(figure_names(folder)) == 3 * 3

    first.unlink()
    write_report(Tables.of(folder))
    assert "No job has a result" in Page(folder).text
    assert figure_names(folder) == []
    assert risksweep.load(folder).plot()._repr_svg_()


def test_failures_are_listed_with_their_cause(monkeypatch):
    def fail(*_):
        raise ValueError("<b>no</b> luck")

    monkeypatch.setattr("risksweep_workers.solvers.exact.Exact.solve", fail)
    with pytest.warns(RuntimeWarning, match="12 jobs failed"):
        text = Page(sweep(spec()).folder).text
    assert "0 stored (0 diverged), 12 failed" in text
    assert re.search("Failures 12 jobs: .*<b>no</b> luck", text)


def test_a_sweep_that_all_diverged_shows_no_risk():
    descent = {"model": "linear", "solver": "gd", "lr": 50, "steps": 200}
    page = Page(sweep(spec(algorithms={"gd": descent})).folder)
    assert "12 jobs diverged" in page.text
    assert "gd, n = 10 m = 2 diverged" in page.text
    assert "nothing to decompose" in page.text
    assert "a seed diverged" in page.figure_texts[0]


def test_thousands_of_curves_are_capped_aloud():
    grid = {"n": {"linear": [10, 59], "count": 50}, "m": [1, 2], "d": 2, "seeds": 1}
    algorithms = {"ridge": OLS | {"lam": {"log": [1e-3, 1], "count": 40}}}
    page = Page(sweep(spec(grid=grid, algorithms=algorithms)).folder)
    for texts, shown in zip(page.figure_texts, [96, 6, 6], strict=True):
        assert f"{shown} of 2,000 curves are drawn." in texts
        assert f"{shown} of 2,000 curves are drawn" in page.text
    assert "the 200 lowest of 2,000 curves" in page.text


SIZES = {"n": [2, 4, 5, 30], "d": 5, "seeds": 3}
ONE_SIZE = SIZES | {"n": 20}
AWKWARD = {
    "one point": ({"grid": {"n": 10, "d": 3, "seeds": 1}}, {"10"}),
    "zero in x": (
        {"grid": ONE_SIZE | {"lam": [0, 1e-6, 1e-3, 1]}, "report": {"x": "lam"}},
        {"0", "10⁻⁶"},
    ),
    "negative x": (
        {"data": {"signal": [-2, 0, 1], "noise": 1}, "grid": ONE_SIZE, "report": {"x": "signal"}},
        {"−2"},
    ),
    "words for x": (
        {
            "grid": ONE_SIZE | {"m": 4, "activation": ["relu", "erf"]},
            "algorithms": {"features": FEATURES},
            "report": {"x": "activation"},
        },
        {"relu", "erf"},
    ),
    "true and false for x": (
        {"grid": ONE_SIZE | {"intercept": [True, False]}, "report": {"x": "intercept"}},
        {"True", "False"},
    ),
    "a moving Bayes risk": (
        {"data": {"noise": [0, 0.1, 1]}, "grid": ONE_SIZE, "report": {"x": "noise"}},
        {"noise"},
    ),
    "tiny risks": ({"data": {"signal": 1e-100, "noise": 1e-100}, "grid": SIZES}, {"0"}),
    "near underflow": ({"data": {"signal": 1e-152, "noise": 1e-152}, "grid": SIZES}, {"0"}),
    "huge risks": ({"data": {"signal": [1, 1e100], "noise": 0.5}, "grid": SIZES}, {"n"}),
}


@pytest.mark.parametrize(("sections", "ticks"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_sweeps_are_drawn_within_their_panels(sections, ticks):
    result = sweep(spec(**sections))
    page = Page(result.folder)
    assert len(page.figures) == 3
    for svg, texts in zip(page.figures, page.figure_texts, strict=True):
        assert ticks <= set(texts)
        assert not re.search(rb"\b(nan|inf)\b", svg)
    (axes,) = result.plot().axes
    low, high = axes.get_ylim()
    assert result.curves.risk_median.between(low, high).all()


@pytest.mark.parametrize("data", [{"signal": 0}, {"noise": 0}])
def test_a_stack_of_one_term_or_none_is_left_out(data):
    page = Page(sweep(spec(data=data, grid=SIZES)).folder)
    (texts,) = page.figure_texts
    assert "0" in texts
    assert "nothing to decompose" in page.text


def test_risks_in_different_scores_share_no_axis_and_no_ranking():
    algorithms = {"a": OLS, "b": OLS | {"loss": "absolute"}, "c": OLS | {"lam": [0.1, 1]}}
    folder = sweep(spec(grid={"n": [10, 30], "d": 3, "seeds": 3}, algorithms=algorithms)).folder
    page = Page(folder)
    assert {"risk", "risk (absolute loss)"} <= set(page.figure_texts[0])
    assert {"b (absolute loss)", "Zero in every panel: approximation."} <= set(page.figure_texts[1])

    tables = Tables.of(folder)
    header, rows = summary_rows(lowest_points(curves_of(tables.manifest, tables.curves)), 2)
    assert [row[header.index("score")] for row in rows] == ["square", "absolute"]
    assert rows[1][0] == "b"


def test_the_page_module_imports_no_drawing_library():
    heavy = "{'matplotlib', 'jinja2', 'torch'}"
    code = f"import sys, risksweep_orchestrator.report.page; assert not {heavy} & {{*sys.modules}}"
    subprocess.run([sys.executable, "-c", code], check=True)
