"""The code in the README, the docs and the examples runs."""

import re
import runpy
from pathlib import Path

import pytest

from otshift.cli.main import main

WORD = re.compile(r"\d[\d.]*\d|\w+")
ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
    assert capsys.readouterr().out


def test_the_demo_prints_what_the_readme_shows(capsys):
    def parts(line):
        return [
            float(word) if word[0].isdigit() and word[-1].isdigit() else word
            for word in WORD.findall(line)
        ]

    assert main(["demo"]) == 0
    printed = [parts(line) for line in capsys.readouterr().out.splitlines()]
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    for line in shown.splitlines()[:7]:
        assert pytest.approx(parts(line), rel=0.05) in printed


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
