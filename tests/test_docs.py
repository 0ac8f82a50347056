"""The code in the README, the docs and the examples runs, and the manual leaves nothing out."""

import re
import runpy
import shlex
import tomllib
from glob import glob
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from geomloss import SamplesLoss

import otshift
from otshift.cli.arguments import ABOVE, parser
from otshift.cli.main import main
from otshift.errors import EXTRAS, missing_extra

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


COMMANDS = [
    line
    for page in PAGES
    for line in "".join(blocks(page, "sh")).splitlines()
    if line.startswith("otshift ")
]


@pytest.fixture
def named_files(monkeypatch, tmp_path):
    """Work in a folder that has the files that the commands name."""
    monkeypatch.chdir(tmp_path)
    x, y = np.random.default_rng(0).normal(size=(2, 40, 2)), np.arange(40) % 2
    a, b = (pd.DataFrame(rows, columns=["mass", "size"]).assign(kind=y) for rows in x)
    a.to_csv("train.csv")
    b.to_csv("new.csv")
    b.rename(columns={"kind": "Art"}).to_csv("german.csv", sep=";", decimal=",")
    a.to_parquet("train.parquet")
    b.to_parquet("today.parquet")
    for name, array in {"a": x[0], "b": x[1], "a_labels": y, "b_labels": y}.items():
        np.save(name, array)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_pages(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.usefixtures("named_files")
def test_commands(command):
    words = shlex.split(command, comments=True)[1:]
    arguments = [part for word in words for part in glob(word) or [word]]
    chosen = parser().parse_args(arguments)
    if not (chosen.embed or chosen.scheduler):  # These need a network, so they are only parsed.
        assert main(arguments) in (0, ABOVE)


def test_no_code_escapes_these_tests_under_another_name():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert set(re.findall(r"```(\S+)", text)) <= {"python", "sh", "text", "{eval-rst}"}


def test_the_index_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", (DOCS / "index.md").read_text("utf-8"), re.M)
    assert sorted([*listed, "index.md"]) == sorted(page.name for page in DOCS.glob("*.md"))


def test_the_reference_has_every_public_name():
    listed = re.findall(r"auto\w+:: otshift\.([\w.]+)", (DOCS / "api.md").read_text("utf-8"))
    public = [*otshift.__all__, *(f"nn.{name}" for name in otshift.nn.__all__)]
    assert sorted(listed) == sorted(public)


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_names_the_command_that_installs_it(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    command = shlex.split(str(missing_extra(extra, "This")).partition(": ")[2])
    assert command == ["pip", "install", *project["optional-dependencies"][extra]]


def test_the_conversion_from_a_halved_cost():
    """microsoft/otdd gives geomloss half of the cost, with a blur of the root of `entreg`."""
    x, y = np.random.default_rng(0).normal(size=(2, 40, 2)), np.arange(40) % 2
    x[1, y == 1] += 1
    with_means = (np.hstack([rows, rows.reshape(20, 2, 2).mean(axis=0)[y]]) for rows in x)
    entreg = 0.5
    theirs = SamplesLoss(blur=entreg**0.5, scaling=0.995)(*map(torch.tensor, with_means))
    ours = otshift.otdd((x[0], y), (x[1], y), "means", reg=2 * entreg)
    assert ours**2 / 2 == pytest.approx(theirs.item(), rel=3e-3)


def test_the_demo_prints_what_the_readme_shows(capsys):
    assert main(["demo"]) == 0
    shown = blocks(README, "text")[0]
    pages = capsys.readouterr().out, shown
    assert pages[0].splitlines()[:3] == shown.splitlines()[:3]
    for name in ("OTDD", "Label shift"):
        printed, promised = (float(re.search(rf"{name} ([\d.]+)", page)[1]) for page in pages)
        assert printed == pytest.approx(promised, rel=2e-3)


def test_the_gradient_flow_reaches_its_target(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["gradient_flow.py", str(tmp_path / "flow.png")])
    runpy.run_path(str(ROOT / "examples" / "gradient_flow.py"))
    distances = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert distances == sorted(distances, reverse=True)
    assert distances[-1] < distances[0] / 50
    assert (tmp_path / "flow.png").read_bytes().startswith(b"\x89PNG")


def test_the_dual_reaches_the_entropic_optimum_in_each_setting(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["four_settings.py", "--out", str(tmp_path / "settings.png")])
    runpy.run_path(str(ROOT / "examples" / "four_settings.py"))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[0] for row in rows] == ["closed", "partial", "open", "universal"]
    for row in rows:
        exact, entropic, dual, learned = map(float, row[1:])
        assert exact <= entropic - 0.02 <= dual <= entropic
        assert learned == pytest.approx(dual, abs=0.25)
    assert (tmp_path / "settings.png").read_bytes().startswith(b"\x89PNG")


def test_invariant_features_cost_target_accuracy(capsys, monkeypatch, tmp_path):
    arguments = ["--steps", "200", "--out", str(tmp_path / "invariance.png")]
    monkeypatch.setattr("sys.argv", ["invariance.py", *arguments])
    with torch.random.fork_rng([]):
        runpy.run_path(str(ROOT / "examples" / "invariance.py"))
    lines = capsys.readouterr().out.splitlines()[2:]
    free, invariant = ([float(word) for word in line.split()[1:]] for line in lines)
    assert invariant[0] < free[0] / 2
    assert min(free[1], invariant[1]) > 0.9
    assert invariant[2] < free[2] - 0.15
