import functools
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pymc as pm
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import ppbandits as ppb
from tests.helpers import ROOT, draws, errors_away, seeded, zoo


def busy_agent(problem, policy=None, **options):
    """An agent with a history, a decision seen in part, and one not seen at all."""
    agent = ppb.Agent(problem, policy, rng=0, **options)
    for decision in agent.choose_many(4):
        agent.observe(decision, [1.0, -0.5, 2.0])
    agent.observe(agent.choose(), [np.nan, 0.3, np.nan])
    agent.choose(propensity=policy is None)
    return agent


def carry_on(agent):
    agent.observe(agent.pending[0], [1.0, np.nan, 0.0])
    found = []
    for _ in range(30):
        decision = agent.choose()
        agent.observe(decision, decision.scores[:3].clip(-1, 1))
        found.append([decision.id, *decision.action, *decision.scores.tolist()])
    return found


@pytest.mark.slow
def test_another_process_makes_exactly_the_same_choices(tmp_path):
    agents = {
        e: busy_agent(zoo("projects"), engine=e, discount=0.99) for e in ("auto", "smc", "mcmc")
    }
    agents["ucb"] = busy_agent(zoo("projects"), ppb.UCB(c=1))
    for name, agent in agents.items():
        agent.save(tmp_path / name)
    script = (
        "import sys; from tests.io.test_storage import *\n"
        "print([carry_on(ppb.Agent.load(path, zoo('projects'))) for path in sys.argv[1:]])"
    )
    command = [sys.executable, "-c", script, *(str(tmp_path / name) for name in agents)]
    printed = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert printed.strip() == str([carry_on(agent) for agent in agents.values()])


@pytest.mark.parametrize("engine", ["conjugate", "smc", "mcmc"])
def test_copies_can_be_reseeded(tmp_path, engine):
    agent = busy_agent(zoo("projects"), engine=engine)
    agent.save(tmp_path / "agent.nc")
    copies = [ppb.Agent.load(tmp_path / "agent.nc", agent.problem, rng=seed) for seed in (1, 1, 2)]
    assert copies[0].pending[-1].propensity == agent.pending[-1].propensity
    first, same, other = (copy.choose().scores.tolist() for copy in copies)
    assert first == same != other


def projects(prior_sd=1.0, noise=1.0, m=3, labels=range(10), tau=False):
    with pm.Model(coords={"project": labels}) as model:
        spread = {"tau": prior_sd**-2} if tau else {"sigma": prior_sd}
        pm.Normal(
            "profit", pm.Normal("quality", 0, dims="project", **spread), noise, dims="project"
        )
    return ppb.Problem(model, "profit", ppb.TopM(m))


@pytest.fixture
def saved(tmp_path):
    busy_agent(zoo("projects")).save(tmp_path / "agent.nc")
    return tmp_path / "agent.nc"


@pytest.mark.parametrize(
    "change", [{"prior_sd": 1.01}, {"noise": 1.01}, {"m": 2}, {"labels": range(1, 11)}]
)
def test_another_problem_is_refused(saved, change):
    with pytest.raises(ppb.StorageError, match="another problem"):
        ppb.Agent.load(saved, projects(**change))


def test_the_same_problem_spelled_otherwise_is_accepted(saved):
    assert len(ppb.Agent.load(saved, projects(tau=True)).history) == 13


def test_a_respelled_gaussian_keeps_its_posterior(tmp_path):
    def correlated(write):
        with pm.Model() as model:
            pm.Normal("y", write(), 0.01)
        return ppb.Problem(model, "y")

    spellings = lambda: pm.MvNormal("mu", cov=np.eye(3)), lambda: pm.Normal("mu", shape=3)
    agent = ppb.Agent(correlated(spellings[0]), rng=0)
    agent.observe(1, 2.0)
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", correlated(spellings[1]))
    assert loaded.choose().scores[1] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    os.truncate(saved, int(saved.stat().st_size * share))
    with pytest.raises(ppb.StorageError, match="truncated"):
        ppb.Agent.load(saved, zoo("projects"))


def test_a_newer_format_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(ppb.StorageError, match="newer"):
        ppb.Agent.load(saved, zoo("projects"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_during_save_never_leaves_an_unreadable_file(saved, monkeypatch):
    agent, rng = ppb.Agent.load(saved, zoo("projects")), np.random.default_rng(0)
    agent.choose_many(3000)
    agent.save(saved)
    opened = Path.open
    for _ in range(100):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:  # Say when the writing begins, so that the kill lands in it.
                Path.open = lambda *given, w=writer: (os.write(w, b"!"), opened(*given))[1]
                agent.save(saved)
            finally:
                os._exit(0)
        os.close(writer)
        os.read(reader, 1)
        time.sleep(rng.uniform(0, 0.003))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(reader)
        with h5py.File(saved) as file:
            assert len(file["float64"][...]) > 30_000
    assert len(ppb.Agent.load(saved, agent.problem).pending) == 3002
    assert list(saved.parent.glob(".*.tmp")), "no kill landed inside a write"


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, engine):
        super().__init__()
        self.agent = ppb.Agent(zoo("projects"), engine=engine, rng=0)
        self.totals, self.counts, self.unseen = np.zeros(10), np.zeros(10), {}

    @rule(count=st.integers(1, 3))
    def choose(self, count):
        self.unseen |= {d.id: list(d.action) for d in self.agent.choose_many(count)}

    @precondition(lambda self: self.unseen)
    @rule(pick=st.integers(0, 99), parts=st.integers(1, 3), value=st.floats(-3, 3))
    def observe(self, pick, parts, value):
        decision = self.agent.pending[pick % len(self.unseen)]
        labels = self.unseen[decision.id][:parts]
        self.agent.observe(decision, dict.fromkeys(labels, value))
        with pytest.raises(ValueError, match="already observed"):
            self.agent.observe(decision, {labels[0]: value})
        self.totals[labels] += value
        self.counts[labels] += 1
        del self.unseen[decision.id][:parts]
        self.unseen = {id_: rest for id_, rest in self.unseen.items() if rest}

    @rule(outcome=st.sampled_from([[1.0], [0, 0, np.inf], {"x": 1}, [0, 0, 1e300]]))
    def bad_call(self, outcome):
        with pytest.raises(ppb.BanditError):
            self.agent.observe((0, 1, 2), outcome)

    @rule()
    def restart(self):
        with tempfile.TemporaryDirectory() as folder:
            self.agent.save(Path(folder, "agent.nc"))
            self.agent = ppb.Agent.load(Path(folder, "agent.nc"), zoo("projects"))

    def teardown(self):
        assert [decision.id for decision in self.agent.pending] == list(self.unseen)
        fresh = ppb.Agent(zoo("projects"), rng=1)
        fresh.observe_log(self.agent.history)
        for agent in self.agent, fresh:
            standard = (draws(agent, "quality") - self.totals / (1 + self.counts)) * np.sqrt(
                1 + self.counts
            )
            moments = np.hstack([standard, standard**2 - 1])
            assert errors_away(moments[:4000].reshape(50, -1, 20).mean(axis=1), 0) < 5


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["conjugate", "smc", "mcmc"])
def test_any_sequence_of_calls_ends_at_the_posterior_of_its_history(engine):
    chosen = settings(seeded(5), stateful_step_count=15)
    run_state_machine_as_test(functools.partial(Lifecycle, engine), settings=chosen)
