import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/minimize.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(page)["result"].x == pytest.approx([1, 1])


def test_the_tutorial_runs():
    names = run_examples("docs/tutorial.md")
    assert names["fit"].success and names["held"].success
    assert names["excess_area"](names["held"].x) == pytest.approx(0, abs=1e-3)
    assert 0 < 2 * (names["held"].fun - names["fit"].fun) < 3.84
    assert names["closure"]().item() < 1e-8
