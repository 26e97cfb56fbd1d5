"""Policies: rules from a belief to an action."""

import dataclasses
import json

from ppbandits.policies.bayes_ucb import BayesUCB
from ppbandits.policies.directed import InformationDirected
from ppbandits.policies.greedy import Greedy
from ppbandits.policies.indices import KLUCB, UCB, ExploreThenCommit
from ppbandits.policies.protocol import Policy
from ppbandits.policies.thompson import Thompson
from ppbandits.policies.top_two import TopTwo

# The command line and saved files know a policy by its key here, which must never change.
POLICIES: dict[str, type[Policy]] = {
    "thompson": Thompson,
    "explore-then-commit": ExploreThenCommit,
    "ucb": UCB,
    "kl-ucb": KLUCB,
    "greedy": Greedy,
    "bayes-ucb": BayesUCB,
    "ids": InformationDirected,
    "top-two": TopTwo,
}


def to_text(policy: Policy) -> str:
    """Describe a policy as JSON, from which `from_text` can rebuild a built-in one."""
    key = next((key for key, kind in POLICIES.items() if type(policy) is kind), None)
    name = key or type(policy).__qualname__
    try:
        settings = dataclasses.asdict(policy) if dataclasses.is_dataclass(policy) else vars(policy)
        return json.dumps({"policy": name, "settings": settings}, skipkeys=True, default=_listed)
    except TypeError, ValueError, RecursionError:  # a user's may hold anything, even itself
        return json.dumps({"policy": name, "settings": {}})


def _listed(value: object) -> object:
    return getattr(value, "tolist", lambda: None)()


def from_text(text: str) -> Policy | None:
    described = json.loads(text)
    kind = POLICIES.get(described["policy"])
    return kind(**described["settings"]) if kind else None
