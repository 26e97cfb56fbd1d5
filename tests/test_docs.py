import re
import runpy

import matplotlib.pyplot as plt
import pytest

import ppbandits as ppb
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_code_runs_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), names)
    plt.close("all")
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in ppb.__all__ if not re.search(rf"\b{name}\b", text)] == []


ANSWERS = {
    "correlated_delays": lambda found: (
        found["regret"]["shared delays"] < found["regret"]["independent noise"]
    ),
    "three_feedbacks": lambda found: found["table"]["regret"].is_monotonic_increasing,
    "custom_likelihood": lambda found: found["agent"].recommend().action == "east",
    "live_experiment": lambda found: found["agent"].recommend().action == "question",
    "wrong_prior": lambda found: found["table"]["regret"].idxmin() == "right",
    "own_parts": lambda found: (
        found["table"]["late_regret"] < found["table"]["early_regret"]
    ).all(),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example_answers_its_question(path):
    assert ANSWERS[path.stem](runpy.run_path(str(path)))
