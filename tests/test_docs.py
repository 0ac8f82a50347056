"""The code in the README, the docs and the examples runs."""

import re
import runpy
from pathlib import Path

import pytest

from otshift.cli.main import main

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
    assert main(["demo"]) == 0
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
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
