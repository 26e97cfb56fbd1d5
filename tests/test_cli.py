import matplotlib.pyplot as plt
import pytest
import xarray as xr
from click.testing import CliRunner

from ppbandits.cli import main
from tests.helpers import ROOT

BERNOULLI = str(ROOT / "models/bernoulli.py")


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


def test_run_writes_its_result_and_never_over_an_earlier_one(command, tmp_path):
    words = "run", BERNOULLI, "--set", "arms=3", "--horizon", "20", "--runs", "2"
    found = command(*words, "--policy", "Thompson", "--policy", "ucb:c=2")
    assert (found.exit_code, found.stderr) == (0, "")
    assert "Components: 3" in found.output
    command(*words)
    first = tmp_path / "ppbandits-out/bernoulli-1"
    assert xr.load_dataset(first / "result.nc")["policy"].to_numpy().tolist() == [
        "Thompson",
        "ucb:c=2",
    ]
    assert plt.imread(first / "regret.png").std() > 0 < plt.imread(first / "entropy.png").std()


@pytest.mark.slow
def test_out_is_extended_by_the_same_experiment_only(command, tmp_path):
    words = "run", str(ROOT / "models/linear.py"), "--set", "contextual=true", "--out", "study"
    command(*words, "--horizon", "5", "--runs", "1")
    command(*words, "--horizon", "5", "--runs", "2")
    refused = command(*words, "--horizon", "6")
    assert refused.exit_code == 1
    assert "differs in its horizon" in refused.stderr
    assert xr.load_dataset(tmp_path / "study/result.nc")["regret"].shape == (1, 2, 5)


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        (
            "def problem(arms=2): pass",
            ["--set", "arm=3"],
            "no setting 'arm'; its settings are: arms",
        ),
        ("def problem(): pass", ["--set", "arms"], "not NAME=VALUE"),
        ("def problem(): pass", [], "returned NoneType"),
        ("def problem(graph): pass", [], "missing 1 required"),
        ("def problem():\n    open('absent.csv')", [], "line 2: FileNotFoundError"),
        ("def problem(:", [], "SyntaxError"),
        ("x = 1", [], "must define a function problem"),
        ("raise ValueError('\\x1b[2J')", [], r"\x1b[2J"),
        ("", ["--policy", "best"], "not one of thompson"),
        ("", ["--policy", "ucb:k=1"], "'k'"),
        ("", ["--horizon", "0"], "--horizon"),
    ],
)
def test_a_mistake_gets_a_plain_message(command, tmp_path, source, words, message):
    (tmp_path / "model.py").write_text(source)
    found = command("run", "model.py", *words)
    assert found.exit_code != 0
    assert message in found.stderr


def test_explain_and_help(command):
    assert "Engine: conjugate" in command("explain", BERNOULLI).output
    assert "Examples:" in command("run", "--help").output
