import contextlib
import json
import os
import signal
import sqlite3

import joblib
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import ppbandits as ppb
from models import linear
from ppbandits.simulation.compiled import CompiledEnvironment
from ppbandits.simulation.drivers import CompiledDriver
from ppbandits.simulation.runner import Runner
from tests.helpers import errors_away, final_regret, model_file, zoo


def quick(problem=None, policies=None, **options):
    options = {"horizon": 60, "runs": 3, "measures": (), "rng": 5} | options
    return ppb.simulate(problem or zoo("bernoulli"), policies, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "horizon", "runs", "expected", "error"),
    [
        ("bernoulli", 1000, 2000, 28.08, 0.16),
        ("gaussian", 1000, 1000, 69.5, 0.4),
        ("bridge", 500, 400, 390.5, 1.7),
    ],
)
def test_regret_agrees_with_the_reference(name, horizon, runs, expected, error):
    result = quick(zoo(name), horizon=horizon, runs=runs, rng=0)
    assert errors_away(final_regret(result), expected, error) < 3


@pytest.mark.slow
def test_regret_through_smc_agrees_with_the_reference():
    result = quick(horizon=1000, runs=40, engine="smc", rng=0)
    assert errors_away(final_regret(result), 28.08, 0.16) < 3


def test_an_agent_that_forgets_misses_the_reference():
    result = quick(horizon=1000, runs=2000, discount=0.998, rng=0)
    assert errors_away(final_regret(result), 28.08, 0.16) > 3


@pytest.mark.parametrize(
    ("name", "policy", "discount"),
    [
        ("bernoulli", ppb.Thompson(), 0.9),
        ("bernoulli", ppb.UCB(), 1.0),
        ("full_information", ppb.Thompson(), 1.0),
        ("bridge", ppb.Thompson(), 1.0),
        ("cascade", ppb.Thompson(), 1.0),
    ],
)
def test_the_two_drivers_agree(name, policy, discount, monkeypatch):
    options = {"discount": discount, "measures": "entropy", "checkpoints": [7], "runs": 2}
    began, begin = [], CompiledDriver.begin
    monkeypatch.setattr(CompiledDriver, "begin", lambda *given: began.append(begin(*given)))
    compiled = quick(zoo(name), policy, **options)
    monkeypatch.setattr(CompiledDriver, "fits", lambda *_: False)
    xr.testing.assert_allclose(compiled, quick(zoo(name), policy, **options), rtol=1e-9)
    monkeypatch.setattr(CompiledEnvironment, "of", lambda _: None)
    xr.testing.assert_allclose(compiled, quick(zoo(name), policy, **options), rtol=1e-9)
    assert len(began) == 2


def test_a_compiled_environment_follows_the_context(monkeypatch):
    problem, contexts = linear.problem(contextual=True), linear.simulation(contextual=True)
    compiled = quick(problem, runs=2, batch=3, **contexts)
    monkeypatch.setattr(CompiledEnvironment, "of", lambda _: None)
    xr.testing.assert_allclose(compiled, quick(problem, runs=2, batch=3, **contexts), rtol=1e-9)


def test_a_run_depends_only_on_its_seed_and_index():
    alone = quick(runs=2)
    crowded = quick(policies={"ucb": ppb.UCB(), "Thompson": ppb.Thompson()}, measures="entropy")
    xr.testing.assert_equal(alone["regret"], crowded["regret"].sel(policy=["Thompson"], run=[0, 1]))
    assert not alone.equals(quick(runs=2, rng=6))


def test_the_result_is_small_and_plain(tmp_path):
    result = quick(horizon=100_003, runs=2, measures=("entropy", "probabilities"))
    assert result.sizes["round"] <= 1000
    assert result["round"][-1] == result["checkpoint"][-1] == 100_003
    assert result["entropy"].sel(checkpoint=0).to_numpy() == pytest.approx(np.log(10), abs=0.01)
    assert (result["regret"].diff("round") >= 0).all()
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)
    table = ppb.summary(result.sel(policy="Thompson"))
    assert table.loc["Thompson", "regret"] == pytest.approx(final_regret(result).mean())


def test_replay_gives_back_the_agent_at_any_round():
    result = quick(batch=4)
    agent = ppb.replay(zoo("bernoulli"), result, run=2, round=30)
    assert (len(agent.history), len(agent.pending)) == (28, 2)
    assert agent.history["outcome"].sum() == result["reward"].sel(run=2, round=28)
    with pytest.raises(ppb.BanditError, match="replay differs"):
        ppb.replay(zoo("bernoulli"), result, truth={"p": np.linspace(0, 1, 10)})


def test_regret_is_against_what_was_open():
    truth, only_one = {"p": np.linspace(0, 1, 10)}, lambda round_, rng: [round_ % 10]
    result = quick(truth=truth, available=only_one)
    assert final_regret(result).tolist() == [0, 0, 0]
    assert result["optimal"].all()


def test_contexts_come_from_a_function_or_a_table():
    problem, options = model_file("linear", contextual=True)
    x = options["contexts"](np.random.default_rng(0))["x"]
    tabled = quick(
        problem, contexts={"x": np.tile(x, (60, 1, 1))}, measures="entropy", checkpoints=[0]
    )
    xr.testing.assert_allclose(
        tabled["regret"], quick(problem, contexts=lambda _: {"x": x})["regret"]
    )
    assert json.loads(tabled.attrs["context"]) == {"x": x.tolist()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"runs": 2.5}, "runs"),
        ({"runs": 10**9}, "limit"),
        ({"measures": ["regret"]}, "unknown measure"),
        ({"checkpoints": [61]}, "checkpoints"),
        ({"available": [1, 2]}, "function"),
        ({"policies": "ucb"}, "policy"),
        ({"contexts": {"x": np.zeros(5)}}, "5 rows"),
        ({"truth": np.zeros((5, 10))}, "5 rows"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ppb.BanditError, match=message):
        quick(**options)


def test_resume_plays_only_the_missing_runs(tmp_path, monkeypatch):
    whole, played, run = quick(runs=5), [], Runner.run

    def interrupted_once(runner, policy, index, report):
        played.append(index)
        if len(played) == 3:
            raise KeyboardInterrupt
        return run(runner, policy, index, report)

    monkeypatch.setattr(Runner, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        quick(resume=tmp_path)
    xr.testing.assert_identical(quick(runs=5, resume=tmp_path, rng=None), whole)
    assert played == [0, 1, 2, 2, 3, 4]


def test_a_locked_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("ppbandits.simulation.store._SECONDS_TO_WAIT", 0.01)
    quick(resume=tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "runs.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ppb.StorageError, match="locked"):
            quick(resume=tmp_path, runs=4)
    assert quick(resume=tmp_path, runs=4).equals(quick(runs=4))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_backend_gives_the_same_result():
    with joblib.parallel_config(backend="multiprocessing"):
        xr.testing.assert_identical(quick(n_jobs=2, runs=10), quick(runs=10))


@pytest.mark.parametrize("rng", [None, 0, np.random.default_rng(1), 2**100])
def test_the_recorded_seed_gives_the_result_again(rng):
    result = quick(rng=rng)
    for seed in result.attrs["seed"], int(result.attrs["seed"]):
        xr.testing.assert_identical(quick(rng=seed), result)


def test_measures_are_of_what_the_next_round_leaves_open():
    def available(round_, rng):
        return iter(rng.choice(10, 1))

    options = {"available": available, "horizon": 5, "checkpoints": range(6)}
    result = quick(measures=("probabilities", "entropy", "information_ratio"), **options)
    played = ppb.replay(zoo("bernoulli"), result, 1, available=available).history["component"]
    chances = result["probabilities"].sel(policy="Thompson", run=1).to_numpy()
    assert chances == pytest.approx(np.eye(10)[[*played, played.iloc[-1]]])
    assert result["entropy_high"].max() == result["information_ratio_high"].max() == 0
    assert result["reward"].equals(quick(**options)["reward"])


@pytest.mark.parametrize(
    "change",
    [
        {"horizon": 61},
        {"rng": 6},
        {"truth": {"p": 0.5}},
        {"policies": ppb.UCB()},
        {"problem": "gaussian"},
    ],
)
def test_another_experiments_folder_is_refused(tmp_path, change):
    quick(resume=tmp_path)
    with pytest.raises(ppb.StorageError, match="another experiment"):
        quick(resume=tmp_path, **{k: zoo(v) if k == "problem" else v for k, v in change.items()})
    with sqlite3.connect(tmp_path / "runs.sqlite") as database:
        assert database.execute("SELECT count(*) FROM runs").fetchone() == (3,)


def killing_one_worker(flag):
    """Return an `available` that kills the first worker to reach the middle of a run."""
    parent = os.getpid()

    def available(round_, rng):
        if round_ == 30 and os.getpid() != parent and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return range(10)

    return available


@pytest.mark.slow
def test_processes_give_the_same_result_when_one_is_killed(tmp_path):
    options = {"runs": 6, "available": killing_one_worker(tmp_path / "killed")}
    xr.testing.assert_identical(quick(n_jobs=2, **options), quick(**options))
    assert (tmp_path / "killed").exists()


@pytest.mark.slow
def test_dask_gives_the_same_result_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"runs": 6, "available": killing_one_worker(tmp_path / "killed")}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        spread = quick(n_jobs=-1, **options)
    xr.testing.assert_identical(spread, quick(**options))
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize(
    "part",
    [
        lambda k: {"feedback": lambda chosen, _: (chosen + k) % 10},
        lambda k: {"actions": ppb.Oracle(lambda scores: scores.argsort()[-k:])},
    ],
    ids=["feedback", "oracle"],
)
def test_a_folder_knows_the_users_functions_by_their_answers(part, tmp_path):
    def play(k, runs):
        problem = ppb.Problem(zoo("bernoulli").spec.model, "success", **part(k))
        return ppb.simulate(problem, horizon=3, runs=runs, measures=(), resume=tmp_path, rng=0)

    assert play(1, 1)["regret"].equals(play(1, 2)["regret"][:, :1])
    with pytest.raises(ppb.StorageError, match="oracle or feedback function"):
        play(2, 2)


def test_contexts_may_be_a_tables_rows():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope", shape=2) * pm.Data("x", 0.0))
    problem, table = ppb.Problem(model, "y", context="x"), pd.DataFrame({"x": [2.0]})
    result = ppb.simulate(problem, horizon=2, contexts=lambda rng: table.iloc[0], rng=0)
    assert result.attrs["context"] == '{"x": 2.0}'
    with pytest.raises(ppb.DataError, match=r"function of \(rng\)"):
        ppb.simulate(problem, horizon=2, contexts=lambda round_, rng: table.iloc[0])
