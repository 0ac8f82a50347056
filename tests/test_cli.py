"""The commands, their exit statuses and the report."""

import base64
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from problems import blobs

import otshift
from otshift.cli.main import main

NAMES = np.array(["<script>alert(1)</script>", "=1+1", "$\\frac{ \x1b[31m猫$"])
A, B = ((x, NAMES[y]) for x, y in (blobs(0, 90), blobs(1, 50)))
BOTH = ("a.csv", "b.csv", "--label", "kind")


def frame(x, y):
    return pd.DataFrame(x, columns=list("wxyz")).assign(kind=y)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame(*A).to_csv("a.csv", index=False), frame(*B).to_csv("b.csv")

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_compare(run):
    status, out, err = run("compare", *BOTH)
    result = otshift.solve_otdd(A, B)
    assert (status, err) == (0, "")
    assert str(result.summary()) in out
    assert f"Label shift {otshift.label_shift(A, B):.4g}\nThe setting is closed" in out
    assert "b.csv: 50 rows, 4 features, 3 classes; left out the column 'Unnamed: 0'" in out
    assert "\x1b" not in out


def test_json_has_what_python_gives(run):
    options = (
        "--method",
        "exact",
        "--p",
        "1",
        "--max-samples",
        "40",
        "--standardize",
        "--drop",
        "z",
    )
    found = json.loads(run("compare", *BOTH, "--json", *options)[1])
    a, b = ((x[:, :3], y) for x, y in (A, B))
    result = otshift.solve_otdd(a, b, "exact", p=1, max_samples=40, standardize=True)
    assert found["otdd"] == pytest.approx(result.distance)
    assert found["label_shift"] == pytest.approx(otshift.label_shift(A, B))
    assert (found["setting"], found["sampled"]) == ("closed", True)
    assert {row["class"] for row in found["shares"]} == set(NAMES)


@pytest.mark.parametrize(
    ("flag", "measure"),
    [("--fail-above", otshift.otdd), ("--fail-above-shift", otshift.label_shift)],
)
def test_limits(flag, measure, run):
    value = measure(A, B)
    assert run("compare", *BOTH, flag, str(value * 1.01))[0] == 0
    status, out, err = run("compare", *BOTH, flag, str(value * 0.99), "--json")
    assert (status, "is above" in err, "otdd" in json.loads(out)) == (3, True, True)


def test_equal_files_are_not_above_zero(run):
    assert run("compare", "a.csv", "a.csv", "--label", "kind", "--fail-above", "0")[0] == 0


def test_each_file_can_have_its_own_options(run):
    frame(*B).rename(columns={"kind": "Art"}).to_csv(
        "c.csv", sep=";", decimal=",", encoding="utf-16"
    )
    marks = ("--decimal", ".", "--decimal", ",", "--encoding", "utf-8", "--encoding", "utf-16")
    out = run("compare", "a.csv", "c.csv", "--label", "kind", "--label", "art", "--json", *marks)[1]
    assert json.loads(out)["otdd"] == pytest.approx(otshift.otdd(A, B))
    for name, array in zip(("xa", "ya", "xb", "yb"), (*A, *B), strict=True):
        np.save(name, array)
    out = run(
        "compare", "xa.npy", "xb.npy", "--label-file", "ya.npy", "--label-file", "yb.npy", "--json"
    )[1]
    assert json.loads(out)["otdd"] == pytest.approx(otshift.otdd(A, B))


@pytest.mark.parametrize(
    ("other", "options"),
    [(frame(B[0], np.arange(50) % 2), ()), (frame(*B).drop(columns="kind"), ("--pseudo-labels",))],
)
def test_the_distance_stands_without_a_label_shift(other, options, run):
    other.to_csv("b.csv")
    status, out, _ = run("compare", *BOTH, *options, "--report", "out.html")
    assert (status, "OTDD" in out, "No label shift" in out) == (0, True, True)
    assert run("compare", *BOTH, *options, "--fail-above-shift", "1")[0] == 1


@pytest.mark.parametrize("labels", [B[1], None, "absent"])
def test_priors(labels, run):
    target = frame(B[0], labels)
    (target.drop(columns="kind") if isinstance(labels, str) else target).to_csv("b.csv")
    estimate = otshift.estimate_priors(A, B[0])
    assert json.loads(run("priors", *BOTH, "--json")[1])["priors"] == pytest.approx(estimate.priors)
    assert str(estimate.summary()) in run("priors", *BOTH)[1]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("compare", "a.csv", "no.csv", "--label", "kind"), 1, "'no.csv': No such file"),
        (("compare", "a.csv", "b.csv"), 1, "'kind'.*--label"),
        (("compare", "a.csv", "b.csv", "--label", "knd"), 1, "--label knd names no column"),
        (("compare", *BOTH, "--method", "fast"), 1, "method must be one of"),
        (("compare", *BOTH, "--report", "no/out.html"), 1, "'no/out.html': No such file"),
        (("compare", *BOTH, "--report", "a.csv"), 1, "an .html file"),
        (("compare", *BOTH, "--fail-above", "nan"), 2, "invalid limit"),
        (("compare", "a.csv"), 2, "required: B"),
        (("rank", *BOTH, "--measure", "label_shift", "--method", "exact"), 1, "plays no part"),
        (("matrix", "a.csv", *BOTH), 1, "'a.csv' is given twice"),
        ((), 2, "required: COMMAND"),
    ],
)
def test_errors_are_one_line(arguments, status, message, run):
    found, out, err = run(*arguments)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert re.search(message, err)


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError("disk full"), 1)])
def test_a_failed_run_leaves_the_old_report(error, status, run, tmp_path, monkeypatch):
    def half(path, text, encoding):
        path.write_bytes(text[:99].encode())
        raise error

    (tmp_path / "out.html").write_text("old")
    monkeypatch.setattr("pathlib.Path.write_text", half)
    assert run("compare", *BOTH, "--report", "out.html")[0] == status
    assert (tmp_path / "out.html").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv", "out.html"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("command", "pictures"), [("compare", 4), ("priors", 1)])
def test_the_report_stands_alone_and_names_stay_text(command, pictures, run, tmp_path):
    assert run(command, *BOTH, "--report", "out.html")[0] == 0
    page = Page((tmp_path / "out.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert NAMES[0] in page.text
    assert NAMES[1] in page.text
    assert len(page.links) == pictures
    for link in page.links:
        svg = ElementTree.fromstring(
            base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"))
        )
        assert "=1+1" in "".join(svg.itertext())


def test_help_loads_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "otshift", "compare", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--fail-above" in done.stdout
    assert "numpy" not in done.stderr


def test_the_test(run, tmp_path):
    expected = otshift.permutation_test(A, B, n_permutations=19)
    found = json.loads(run("compare", *BOTH, "--permutations", "19", "--json")[1])
    assert found["pvalue"] == expected.pvalue
    assert found["same_population"] == pytest.approx(expected.same_population)
    assert "199 random splits" in run("compare", *BOTH, "--test", "--report", "out.html")[1]
    assert "more than chance (p =" in Page((tmp_path / "out.html").read_text("utf-8")).text


@pytest.mark.parametrize("measure", ["otdd", "label_shift"])
def test_rank_and_matrix(measure, run, tmp_path):
    frame(*A).to_csv("<b>.csv")
    files = "a.csv", "b.csv", "<b>.csv", "--label", "kind", "--measure", measure
    value = pytest.approx(getattr(otshift, measure)(A, B))
    ranking = json.loads(run("rank", *files, "--json")[1])["ranking"]
    assert [row["name"] for row in ranking] == ["<b>.csv", "b.csv"]
    assert ranking[1]["distance"] == value
    assert json.loads(run("matrix", *files, "--json")[1])["matrix"][1][0] == value
    for command in (("rank", "--top", "1"), ("matrix",)):
        status, out, _ = run(*command, *files, "--report", "out.html")
        page = Page((tmp_path / "out.html").read_text("utf-8"))
        assert (status, "<b>.csv" in out, "<b>.csv" in page.text) == (0, True, True)
