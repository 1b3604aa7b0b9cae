"""Code in specs: finding it, keying jobs on it, sending it, and saying what is wrong with it."""

import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import risksweep
from risksweep_orchestrator.errors import InputError
from risksweep_orchestrator.usercode.objects import Live
from support import assert_same_rows, cells, plan, spec, stored_rows, sweep, write_spec

NET = """
import torch
from torch import nn
import workers
from parts.gate import gate

SHIFT = torch.randn(1).item()

class Net(nn.Module):
    def __init__(self, d, m, outputs):
        super().__init__()
        self.inner, self.outer = nn.Linear(d, m), nn.Linear(m, outputs)

    def forward(self, x):
        import random
        return self.outer(gate(self.inner(x))) * workers.GAIN + random.OFFSET + SHIFT
"""
FILES = {
    "net.py": NET,
    "workers.py": "GAIN = 1",
    "random.py": "OFFSET = 0",
    "numpy.py": "raise SystemExit('nothing imports this')",
    "parts/__init__.py": "",
    "parts/gate.py": "from .shapes import gate",
    "parts/shapes.py": "from torch import tanh as gate",
    "aim.py": "def first(x):\n    return x[:, 0]",
}
STEPS = {"solver": "sgd", "lr": 0.05, "batch": 4, "steps": 3}


def small(data=None, **algorithm):
    settings = {"model": "linear"} | STEPS | algorithm
    grid = {"n": 12, "m": 2, "d": 3, "seeds": 3}
    return spec(grid=grid, algorithms={"a": settings}, data=data or {}, n_test=50, decompose=False)


def write(files, folder="."):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def notebook(*cells):
    """The globals of these cells, run as a notebook runs them."""
    found = {"__name__": "__main__"}
    for number, text in enumerate(cells):
        exec(compile(text, f"<cell {number}>", "exec"), found)
    return found


@pytest.fixture
def project():
    write(FILES, "project")
    document = small({"target": ["linear", "aim:first"]}, model=["linear", "net.py:Net"])
    return Path(write_spec(document, "project/spec.yaml"))


def test_an_edit_reruns_exactly_the_jobs_that_it_affects(project):
    first = sweep(project, out="out")
    assert set(first.results["model"]) == {"linear", "net.py:Net"}
    assert set(first.results["target"]) == {"linear", "aim:first"}
    assert not any(name.endswith("_code") for name in first.results)
    assert (first.results["status"] == "ok").all()
    assert "workers" not in sys.modules
    assert not hasattr(sys.modules["random"], "OFFSET")

    row = first.results.query("model == 'net.py:Net' and target == 'aim:first'").iloc[0]
    fitted = risksweep.load("out").predictor(row)
    assert np.mean((fitted(fitted.x) - fitted.y) ** 2) / 2 == pytest.approx(row["train_risk"], 1e-5)
    assert plan("out/resolved.yaml", out="out").schedule.jobs == 0

    shutil.move("project", "moved")
    with pytest.raises(InputError, match="cannot be fitted again without its code"):
        first.predictor(row)
    write({"unrelated.py": "x = 1"}, "moved")
    assert plan("moved/spec.yaml", out="out").schedule.jobs == 0
    write({"parts/shapes.py": "from torch import relu as gate"}, "moved")
    second = sweep("moved/spec.yaml", out="out")
    assert len(stored_rows("out")) == 12 + 6
    changed = first.results["risk"] != second.results["risk"]
    assert (changed == (first.results["model"] == "net.py:Net")).all()

    write({"aim.py": "def first(x):\n    return x[:, 1]"}, "moved")
    assert plan("moved/spec.yaml", out="out").schedule.jobs == 6
    with pytest.raises(InputError, match="would now give another result"):
        second.predictor(11)


def test_a_file_in_a_package_keeps_its_key_when_the_folder_is_renamed():
    aim = "import numpy\nfrom . import own\nW = numpy.random.rand()\nf = lambda x: W * x[:, own.J]"
    write({"__init__.py": "", "own.py": "J = 0", "aim.py": aim}, "old")
    first = sweep(small({"target": "old/aim.py:f"})).results
    shutil.move("old", "new")
    second = sweep(small({"target": "new/aim.py:f"})).results
    assert_same_rows(first.drop(columns="target"), second.drop(columns="target"))


CELL = """
import dataclasses, enum, functools
import numpy as np, torch
from torch import nn

GAIN, TAGS, W = 2.0, {"a", "b", "c"}, np.arange(3.0)

@dataclasses.dataclass
class Options:
    width: int = 3

class Kind(enum.Enum):
    PLAIN = 1

@functools.cache
def gain(power=1):
    return GAIN**power

class Net(nn.Module):
    floor = 0.5

    def __init__(self, d, options):
        super().__init__()
        self.layer = nn.Linear(d, 1)

    @property
    def shift(self):
        return len(TAGS) * self.floor + sum(W[i] for i in range(2)) + Kind.PLAIN.value

    def forward(self, x):
        return self.layer(x) * gain() + self.shift

def closing(options):
    def make(d, scale=1):
        return Net(d, options) if "x" in {"x", "y", "z"} else None
    return make

make = closing(Options())
"""


def key_of(factory):
    return cells(small(model=factory))["cell"][0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0, {", "2.5, {"),
        ('"c"}', '"d"}'),
        ("arange(3.0)", "ones(3)"),
        ("int = 3", "int = 4"),
        ("Options())", "Options(5))"),
        ("PLAIN = 1", "PLAIN = 2"),
        ("power=1", "power=2"),
        ("scale=1", "scale=2"),
        ("floor = 0.5", "floor = 1"),
        ("+ self.shift", "- self.shift"),
        ("range(2)", "range(1)"),
    ],
)
def test_an_objects_key_follows_all_that_it_uses(old, new):
    assert old in CELL
    assert key_of(notebook(CELL)["make"]) != key_of(notebook(CELL.replace(old, new))["make"])


LOCAL = """
def make(d):
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(cut(x))[:, 0:9]
    return Net(d, 1)
"""
LAZY = """
import dataclasses, typing
from torch import nn
if typing.TYPE_CHECKING:
    from torch.nn import Module

class Size(typing.NamedTuple):
    outputs: int = 1

@dataclasses.dataclass
class Link:
    size: Size = Size()
    following: Link | None = None

def make(d: int) -> Module:
    return nn.Linear(d, Link().size.outputs)
"""


def test_an_objects_key_ignores_lines_and_the_borders_of_cells():
    first = "from torch import nn\ndef cut(x):\n    return x[:, 0:9]\n"
    layouts = [[first + LOCAL], [first, LOCAL], [first + 300 * "\n" + LOCAL]]
    assert len({key_of(notebook(*layout)["make"]) for layout in layouts}) == 1
    assert key_of(notebook(first, LOCAL.replace("0:9", "0:8"))["make"]) != key_of(
        notebook(first, LOCAL)["make"]
    )


def test_annotations_need_only_make_sense_to_a_type_checker():
    write({"lazy.py": LAZY})
    make = notebook(LAZY)["make"]
    risks = [sweep(small(model=model)).results["risk"] for model in (make, "lazy.py:make")]
    np.testing.assert_array_equal(*risks)
    sent = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read())(3).in_features)"
    payload = Live(make).parcel.payload
    assert subprocess.check_output([sys.executable, "-c", sent], input=payload) == b"3\n"
    with pytest.raises(NameError):
        _ = make.__annotations__  # still as the user left them


def test_an_objects_key_is_the_same_after_a_run_and_in_another_process():
    make = notebook("unrelated = 1", "\n\n" + CELL)["make"]
    done = sweep(small(model=make), out="out")
    assert done.results["model"][0] == "<make>"
    assert done.predictor(0)(np.zeros(3)).shape == (1,)
    assert key_of(make) == done.results["cell"][0]
    with pytest.raises(InputError, match="<make> was an object in a Python process"):
        plan("out/resolved.yaml")

    imports = "from risksweep_orchestrator.usercode.objects import Live"
    write({"script.py": f"{imports}\n{CELL}\nprint(Live(make).digest)"})
    options = {"env": os.environ | {"PYTHONHASHSEED": "7"}, "text": True}
    digest = subprocess.check_output([sys.executable, "script.py"], **options).strip()
    assert plan(small(model=make)).grid.rows[0].point.cell.model.model_code.digest == digest


def test_ray_workers_get_code_that_they_could_not_import(project, monkeypatch):
    write({"shapes_of_mine.py": "def bend(r):\n    return r.square().log1p()"}, "elsewhere")
    monkeypatch.setattr(sys, "path", [str(Path("elsewhere").absolute()), *sys.path])
    own = notebook(
        CELL,
        "import shapes_of_mine\nloss = lambda s, y: shapes_of_mine.bend(s - y)",
        "def rows(rng, n, d):\n    return (x := rng.random((n, d))), GAIN * x[:, 0]",
    )
    shutil.rmtree(sys.path.pop(0))
    document = small({"kind": ["teacher", own["rows"]]}, model=["project/net.py:Net", own["make"]])
    document |= {"loss": ["square", own["loss"]], "dtype": "float64"}
    on_ray = sweep(document, executor="ray").results
    assert (on_ray["status"] == "ok").all()
    assert len(on_ray) == 24
    assert_same_rows(on_ray, sweep(document).results)


def test_objects_get_names_of_their_own_and_may_be_overrides():
    losses = [lambda s, y: (s - y).abs(), {"name": lambda s, y: (s - y) ** 2, "lam": 1}]
    table = cells(small(loss=losses), overrides={"algorithms.a.model": lambda: nn.Linear(3, 1)})
    assert table["loss"].tolist() == table["score"].tolist() == ["<lambda>", "<lambda 2>"]
    assert table["model"].tolist() == ["<lambda 3>"] * 2
    assert table["m"].isna().all()


def test_a_factory_without_m_ignores_that_axis_and_an_installed_loss_works():
    document = small(model=lambda d, outputs: nn.Linear(d, outputs), m=[1, 2, 3])
    document["score"] = "torch:sub"
    assert len(sweep(document).results) == 3


def test_a_module_and_a_loss_run_on_a_table():
    def make(d, m, outputs):
        return nn.Sequential(nn.Linear(d, m), nn.BatchNorm1d(m), nn.Linear(m, outputs))

    x = np.random.default_rng(0).standard_normal((60, 3))
    losses = ["square", lambda score, y: (score - y) ** 2 / 2]
    document = small({"x": x, "y": x[:, 0]}, model=make, loss=losses, dtype="float64")
    del document["grid"]["d"], document["n_test"]
    results = sweep(document).results.set_index("loss")
    np.testing.assert_allclose(results.loc["<lambda>", "risk"], results.loc["square", "risk"])


def test_an_error_at_run_time_fails_only_its_jobs():
    source = (
        "def f(s, y):\n    if len(s) == 5:\n        raise KeyError('five')\n    return (s - y)**2"
    )
    write({"late.py": source})
    document = small(loss="late.py:f", batch=[4, 5], score="square", seeds=1)
    with pytest.warns(RuntimeWarning, match="late.py:f failed at late.py line 3: KeyError: 'five'"):
        results = sweep(document).results
    assert dict(zip(results["batch"], results["status"], strict=True)) == {4: "ok", 5: "failed"}


def forward(body):
    head = "class f(nn.Linear):\n  def __init__(s, d): super().__init__(d, 1)\n"
    return f"{head}  def forward(s, x): return {body}"


def sampler(body, more=""):
    return f"def f(rng, n, d):\n  x = rng.random((n, d))\n  return {body}\n{more}"


NORMED = "f = lambda d: nn.Sequential(nn.Linear(d, 1), nn.BatchNorm1d(1))"
LINEAR = "nn.Linear.forward(s, x)"


@pytest.mark.parametrize(
    ("key", "source", "cause"),
    [
        ("model", "import absent", "imported at bad.py line 2: ModuleNotFoundError"),
        ("model", "def f(:", r"SyntaxError: .*bad.py, line 2"),
        ("model", "exit(3)", "SystemExit"),
        ("model", "ff = 1", "has no f; did you mean 'ff'"),
        ("model", "f = lambda a, b: 0", r"takes \(a, b\); it must take \(d, m, outputs\)"),
        ("model", "f = nn.Linear(3, 1)", "already built"),
        ("model", "f = lambda d: 3", "must return a torch.nn.Module, not int"),
        ("model", "f = lambda d: nn.Linear(d, 2)", r"shape \(14,\) or \(14, 1\) here, not \(14, 2"),
        ("model", "f = lambda d: nn.Linear(9, 1)", "cannot be multiplied"),
        ("model", "f = lambda: nn.Tanh()", "no parameter to train"),
        ("model", forward(f"{LINEAR}.long()"), "float tensor, not torch.int64"),
        ("model", forward(f"{LINEAR}.detach()"), "not differentiable"),
        ("model", forward(f"{LINEAR} * torch.rand(1)"), "random scores in eval mode"),
        ("model", forward(f"{LINEAR} - x.mean()"), "mixes the rows"),
        ("model", forward("x[:, 7]"), "failed at bad.py line 4: IndexError"),
        ("loss", "f = lambda s: s", "TypeError"),
        ("loss", "f = nn.MSELoss()", "with no mean or sum"),
        ("loss", "f = lambda s, y: s > y", "not differentiable in the score"),
        ("loss", "f = lambda s, y: s.log()", "NaN or infinity"),
        ("score", "f = lambda s, y: s - y.mean()", "depends on the other rows"),
        ("target", "f = lambda x: x", "a target of shape"),
        ("target", "f = lambda x: None", "real numbers, not NoneType"),
        ("target", "f = lambda x: x[:, 0] / x.std()", "depends on the other rows"),
        ("kind", sampler("x"), r"a pair \(x, y\)"),
        ("kind", sampler("x.T, x[:, 0]"), "x of shape"),
        ("kind", sampler("x, np.random.default_rng().random(n)"), "draw from rng alone"),
        ("kind", sampler("x, x[:, 0]", "f.classes = 2"), "labels must be 0 and 1"),
        ("kind", sampler("x, x[:, 0]", "f.bayes = lambda x: x[:, 1]"), "labels contradict"),
        ("kind", sampler("2 * x, x[:, 0]", "f.bounds = 0, 1"), "outside its bounds"),
    ],
)
def test_a_fault_gives_one_message_at_planning(key, source, cause):
    write({"bad.py": f"import numpy as np, torch; from torch import nn\n{source}"})
    in_data = key in ("kind", "target")
    document = small({key: "bad.py:f"}) if in_data else small(**{key: "bad.py:f"})
    where = f"data.{key}" if in_data else f"algorithms.a.{key}"
    with pytest.raises(InputError, match=rf"^spec.yaml: {where}: bad.py.*{cause}") as caught:
        plan(write_spec(document))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "absent.py:f"}, r"model: cannot read .*absent.py"),
        ({"model": "absent.inner:f"}, "model: there is no module absent.inner"),
        ({"model": "own.py"}, "model: own.py does not say which function"),
        ({"model": "custom"}, "model: name your code"),
        ({"model": "own.py:f", "batch": 1}, "batch: own.py:f cannot train on one row"),
        ({"model": "own.py:f", "solver": "lbfgs"}, "solver: own.py:f trains as another function"),
        ({"model": "own.py:f", "gradient_noise": True}, "gradient_noise: own.py:f trains as"),
        ({"model": "own.py:f", "solver": "exact"}, "solver: exact cannot take the own.py:f model"),
        ({"model": "own.py:f", "lr": None}, "lr: own.py:f is not linear"),
        ({"model": "own.py:f", "penalty": "smooth"}, "penalty: .* which own.py:f lacks"),
        ({"loss": "own.py:g", "solver": "exact"}, "solver: exact cannot take a loss of your own"),
        ({"loss": "own.py:g", "solver": "newton"}, "loss: newton needs own.py:g to be smooth"),
        ({"loss": "own.py:g", "lr": None}, "lr: own.py:g has no known curvature"),
        ({"loss": "own.py:g", "model": "knn"}, "loss: knn needs a loss's best constant"),
        ({"loss": "own.py:g", "gradient_noise": True}, "gradient_noise: needs the label"),
        ({"model": lambda lock=threading.Lock(): 0}, "model: <lambda> cannot be hashed.* a lock"),  # noqa: B008
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    write({"own.py": f"from torch import nn\n{NORMED}\ng = lambda s, y: (s - y).abs()"})
    with pytest.raises(InputError, match=f"algorithms.a.{message}"):
        plan(small(**settings))


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "code.md").read_text()
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL))
    write(files)
    assert len(files) == 3
    for name in files.keys() - {"mine.py"}:
        assert (sweep(name, set={"decompose": False}).results["status"] == "ok").all()
