"""A learner as the plain values that a file holds, and back."""

from ppbandits.agent.learner import Learner
from ppbandits.io.storage import AgentState
from ppbandits.jit import Stream
from ppbandits.policies import to_text


def take(learner: Learner) -> AgentState:
    return AgentState(
        policy=to_text(learner.policy),
        plan=learner.plan,
        engine_option=learner.engine_option,
        engine=learner.engine.state(),
        discount=learner.discount,
        rounds=learner.rounds,
        history=learner.history.read(),
        pending=learner.pending,
        issuers=learner.issuers,
        streams=(learner.stream.words(), learner.look_stream.words()),
        sample_means=learner.sample_means,
    )


def restore(learner: Learner, state: AgentState, rng: object) -> None:
    """Bring a new learner to `state`. With `rng`, its later choices are its own."""
    learner.rounds, learner.pending = state.rounds, state.pending
    learner.history.extend(*state.history)
    learner.succeed(state.issuers)
    if state.engine is None:
        learner.rebuild_engine()
    else:
        learner.engine.restore(state.engine)
    ours, stored = learner.sample_means, state.sample_means
    if ours and stored and ours.cap == stored.cap:
        ours.pulls[:], ours.totals[:] = stored.pulls, stored.totals
    else:
        learner.count_rows(*learner.history.read())
    streams = learner.stream, learner.look_stream
    for stream, words in zip(streams, state.streams, strict=True):
        stream.reset(words)
    if rng is not None:
        Stream.reseed(rng, streams)
