"""`load`, `resume` and `replay` tell another problem or experiment from the same one."""

import contextlib
import functools
import os
import sqlite3
import subprocess
import sys
import types

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import ppbandits as ppb
from ppbandits.io import fingerprint
from ppbandits.io.fingerprint.contents import describe, same
from tests.helpers import ROOT, draws, zoo

STUDY = {"horizon": 12, "runs": 2, "measures": (), "rng": 1}


def market(regions=("north", "south"), dim="region", dear=(0, 0), tax=1.0, cap=90.0, holiday=17):
    """Fifty seasons and twelve goods, with one price that stands out."""
    prices = np.ones((50, 12))
    prices[dear] = 1.5
    with pm.Model(coords={"good": range(12), dim: regions}) as model:
        season, shown = pm.Data("season", np.array(0)), pm.Data("action", np.zeros(12), dims="good")
        mix = pm.Data("mix", np.zeros(2), dims=dim)
        mean = pm.Normal("appeal", dims=("good", dim)) @ mix
        sales = pm.Normal("sales", mean, 1 + (mix[0] > cap), dims="good")
        rate = pt.switch(mix[1] > 0.5, tax, 1.0) + pt.eq(mix[0], holiday)
        pm.Deterministic("income", (shown * sales * pt.as_tensor(prices)[season]).sum() * rate)
    return ppb.Problem(model, "sales", reward="income", context=["season", "mix"])


@pytest.fixture(scope="module")
def market_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("market") / "agent.nc"
    ppb.Agent(market(dear=(47, 11)), rng=0).save(path)
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"regions": ("south", "north")},
        {"regions": ("east", "west"), "dim": "area"},
        {"dear": (47, 10)},
        {"tax": 0.99},
        {"cap": 20},
        {"holiday": 18},
    ],
    ids=str,
)
def test_a_change_in_any_label_context_or_action_is_seen(market_file, change):
    with pytest.raises(ppb.StorageError, match="another problem"):
        ppb.Agent.load(market_file, market(**{"dear": (47, 11)} | change))


def test_a_dim_may_be_renamed(market_file):
    assert ppb.Agent.load(market_file, market(dear=(47, 11), dim="area")).history.empty


def test_variables_may_be_written_in_another_order(tmp_path):
    def parts(order):
        with pm.Model() as model:
            made = {name: pm.Normal(name, shape=2) for name in order}
            pm.Normal("y", made["a"] + 0.1 * made["b"], 0.1)
        return ppb.Problem(model, "y")

    agent = ppb.Agent(parts("ab"), rng=0)
    agent.observe(0, 3.0)
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", parts("ba"))
    assert draws(loaded, "a")[:, 0].mean() == pytest.approx(3 / 1.02, abs=0.02)


def test_a_link_may_be_respelled_although_it_rounds_otherwise():
    def clicks(link):
        with pm.Model() as model:
            pm.Bernoulli("y", link(pm.Normal("w", shape=3) * pm.Data("x", 0.0)))
        return ppb.Problem(model, "y", context="x")

    taken = fingerprint.take(clicks(pm.math.sigmoid), np.empty((0, 1)))
    assert fingerprint.difference(clicks(lambda z: (1 + pt.tanh(z / 2)) / 2), taken) is None
    assert fingerprint.difference(clicks(lambda z: pm.math.invprobit(z / 1.7)), taken)


def test_load_knows_an_oracle_and_a_feedback_function(tmp_path):
    def problem(oracle=lambda s: s.argsort()[-2:], step=1):
        def feedback(chosen, outcomes):
            return (chosen + step) % 10

        model = zoo("bernoulli").spec.model
        return ppb.Problem(model, "success", ppb.Oracle(oracle), feedback=feedback)

    ppb.Agent(problem()).save(tmp_path / "agent.nc")
    ppb.Agent.load(tmp_path / "agent.nc", problem(lambda s: np.argsort(-s)[1::-1]))
    for other in problem(step=2), problem(lambda s: s.argsort()[-3:]):
        with pytest.raises(ppb.StorageError, match="oracle or feedback"):
            ppb.Agent.load(tmp_path / "agent.nc", other)


def test_any_changed_attribute_is_damage(tmp_path):
    agent, path = ppb.Agent(zoo("bernoulli"), ppb.UCB(c=2), discount=0.5), tmp_path / "agent.nc"
    agent.save(path)
    with h5py.File(path) as file:
        attrs = {name: value for name, value in file.attrs.items() if name[0] != "_"}
    assert {"policy", "discount", "rounds", "format_version"} < set(attrs)
    for name, value in attrs.items():
        for changed in None, value.replace("2", "3") + " " if isinstance(value, str) else 1:
            agent.save(path)
            with h5py.File(path, "r+") as file:
                del file.attrs[name]
                file.attrs.update({} if changed is None else {name: changed})
            with pytest.raises(ppb.StorageError):
                ppb.Agent.load(path, agent.problem)


def test_a_file_keeps_who_issued_each_decision(tmp_path):
    agent, twin = (ppb.Agent(zoo("bernoulli"), rng=0) for _ in range(2))
    own, alike = agent.choose(), twin.choose()
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", agent.problem)
    with pytest.raises(ppb.DataError):
        loaded.observe(alike, 1)
    loaded.observe(own, 1)
    assert not loaded.pending


def test_a_state_with_other_names_is_rebuilt_from_the_history(tmp_path, monkeypatch):
    agent = ppb.Agent(zoo("bernoulli"), rng=0)
    for _ in range(8):
        agent.observe(0, 1)
    engine = type(agent._learner.engine)
    agent.save(tmp_path / "agent.nc")  # the probe of the coordinates is now cached
    state = engine.state
    with monkeypatch.context() as patch:
        patch.setattr(engine, "state", lambda self: {f"_{k}": v for k, v in state(self).items()})
        agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", agent.problem)
    assert draws(loaded, "p")[:, 0].mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE runs SET data = zeroblob(length(data))",
        "UPDATE runs SET run = run + 2",
        """UPDATE experiment SET description = replace(description, '"seed": ', '"seed": 1')""",
        "UPDATE experiment SET description = substr(description, 9)",
    ],
)
def test_damaged_runs_are_refused(tmp_path, damage):
    ppb.simulate(zoo("bernoulli"), resume=tmp_path, **STUDY)
    with contextlib.closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database, database:
        database.execute(damage)
    with pytest.raises(ppb.StorageError, match="damaged"):
        ppb.simulate(zoo("bernoulli"), resume=tmp_path, **STUDY | {"rng": None})


class Calls(ppb.Policy):
    def __init__(self, pick):
        self.pick = pick

    def choose(self, belief):
        return None, np.array([self.pick()])


def with_global(value, code="lambda: VALUE"):
    return eval(code, {"VALUE": value, "__name__": "theirs"})


def in_module(value):
    module = types.ModuleType("settings")
    module.arm = value
    return with_global(module, "lambda: VALUE.arm")


def in_class(value):
    return type("Settings", (), {"arm": value, "get": classmethod(lambda cls: cls.arm)}).get


HOLDERS = [
    lambda k: lambda: k,
    lambda k: lambda k=k: k,
    lambda k: functools.partial(int, k),
    lambda k: functools.cache(lambda: k),
    lambda k: with_global(0, f"lambda: {k}"),
    lambda k: with_global(k, "lambda: next(VALUE for _ in 'a')"),
    lambda k: {"a", "b", "c", k},
    lambda k: np.r_[np.zeros(5000), k, np.zeros(5000)],
    lambda k: pd.DataFrame({"a": [1]}, [k]),
    lambda k: nx.path_graph([0, k]),
    lambda k: stats.norm(k),
    lambda k: ppb.Greedy(k / 10),
    lambda k: (np.exp, np.log, np.sqrt)[k],
    np.random.default_rng,
    with_global,
    in_module,
    in_class,
]


@pytest.mark.parametrize("hold", HOLDERS)
def test_a_value_is_found_wherever_a_policy_holds_it(hold):
    first, again, other = (describe(Calls(hold(k)), {}) for k in (1, 1, 2))
    assert same(first, again)
    assert not same(first, other)
    assert same(first, again | {"python": "a later one", "bytecode": "other"})


def study(folder, arm=1, runs=2):
    held = [hold(arm) for hold in HOLDERS]
    policy = Calls(lambda: held[0]())
    options = {"runs": runs, "available": lambda round_, rng: {1, 2, int(rng.integers(3, 9))}}
    return ppb.simulate(zoo("bernoulli"), policy, resume=folder, **STUDY | options)


@pytest.mark.slow
def test_the_same_study_resumes_in_a_new_process(tmp_path):
    script = f"from tests.io.test_identity import study; study({str(tmp_path)!r})"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=env, check=True)
    assert study(tmp_path, runs=3).equals(study(None, runs=3))
    with pytest.raises(ppb.StorageError, match="policy Calls"):
        study(tmp_path, arm=2)


def test_what_cannot_be_compared_is_not_resumed(tmp_path):
    arms = (0 for _ in iter(int, 1))
    policy = Calls(lambda: next(arms))
    with pytest.warns(match="cannot be resumed"):
        ppb.simulate(zoo("bernoulli"), policy, resume=tmp_path, **STUDY)
    with pytest.raises(ppb.StorageError, match="generator, which cannot be compared"):
        ppb.simulate(zoo("bernoulli"), policy, resume=tmp_path, **STUDY)


def test_one_late_round_of_one_run_makes_another_experiment(tmp_path):
    met = []

    def play(closed):
        def available(round_, rng):
            met.append(number := rng.random())
            return [0] if number == closed else [0, 1]

        return ppb.simulate(zoo("bernoulli"), available=available, resume=tmp_path, **STUDY)

    def record(round_, rng):
        met.append(rng.random())

    ppb.simulate(zoo("bernoulli"), available=record, **STUDY)
    last = met[-1]
    assert play(None).equals(play(-1))
    with pytest.raises(ppb.StorageError, match="available"):
        play(last)


def test_replay_refuses_a_world_that_plays_out_alike():
    def coins(prior=1, labels="ab"):
        with pm.Model(coords={"arm": list(labels)}) as model:
            pm.Bernoulli("y", pm.Beta("p", prior, 1, dims="arm"), dims="arm")
        return ppb.Problem(model, "y")

    policy, truth = Calls(lambda: 0), {"p": [0.9, 0.1]}
    result = ppb.simulate(coins(), policy, truth=truth, **STUDY)
    replay = functools.partial(ppb.replay, result=result, round=0, policies=policy, truth=truth)
    assert len(replay(coins(), round=5).history) == 5
    for problem, change in [
        (coins(prior=2), {}),
        (coins(labels="ba"), {}),
        (coins(), {"truth": {"p": [0.9, 0.2]}}),
        (coins(), {"policies": Calls(lambda: 1)}),
    ]:
        with pytest.raises(ppb.BanditError, match="replay differs"):
            replay(problem, **change)


def test_runs_share_no_state():
    class Tires(ppb.Policy):
        def __init__(self):
            self.played = []

        def choose(self, belief):
            self.played.append(0)
            return None, np.array([int(len(self.played) > 12)])

    options = STUDY | {"runs": 6, "truth": {"p": np.linspace(1, 0, 10)}}
    assert ppb.simulate(zoo("bernoulli"), Tires(), **options)["optimal"].all()
    calls, log = [0], []

    def tires():
        calls[0] += 1
        return int(calls[0] > 60)

    unseen = (number // 60 for number in range(600))
    for pick in tires, lambda: next(unseen):
        with pytest.raises(ppb.BanditError, match="keeps state"):
            ppb.simulate(zoo("bernoulli"), Calls(pick), **options)
    ppb.simulate(zoo("bernoulli"), Calls(lambda: log.append(0) or 0), **options)
    assert len(log) == 6 * 12
