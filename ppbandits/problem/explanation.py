"""A problem in plain words."""

from typing import TYPE_CHECKING

from ppbandits.model.compat import distribution_name
from ppbandits.model.layout import Layout

if TYPE_CHECKING:
    from ppbandits.problem.problem import Problem

_FEEDBACK = {
    "semi": "the outcomes of the chosen components",
    "full": "all outcomes",
    "sum": "the total of the chosen components' outcomes",
    "cascade": "outcomes down the ranking, to the first success",
    "function": "the outcomes that a function picks",
}


def explain(problem: Problem) -> str:
    spec, labels, plan = problem.spec, problem.labels, problem.plan()
    score, reward = problem.objective.score, problem.objective.reward
    some = ", ".join(map(repr, labels.values[:5])) + (", ..." if len(labels) > 5 else "")
    goals = []
    direction = "minimise" if problem.solver.minimize else "maximise"
    if score is not None:
        goals.append(f"{direction} the mean of the score {score.name}")
    if reward is not None and problem.objective.priced:
        goals.append(f"{direction} the mean total of {reward.name} over the items looked at")
    elif reward is not None:
        goals.append(f"{'maximise' if score else direction} the mean of the reward {reward.name}")
    by_component = problem.feedback.shows_components or problem.feedback.kind == "sum"
    lines = {
        "Components": f"{len(labels):,} ({some})",
        "Action set": problem.solver.describe(),
        "Goal": "; ".join(goals),
        "Feedback": _FEEDBACK[problem.feedback.kind] if by_component else "the whole outcome",
        "Fixed over rounds": _variables(spec.theta) or "nothing",
        "Prior knowledge": ", ".join(variable.name for variable in spec.prior_terms),
        "New each round": _variables(spec.outcomes),
        "New each round, never seen": _variables(spec.shocks),
        "Context": ", ".join(problem.inputs.names),
        "Engine": f"{plan.name}. {plan.reason}",
    }
    return "\n".join(f"{title}: {text}" for title, text in lines.items() if text)


def _variables(layout: Layout) -> str:
    return ", ".join(
        f"{v.name}{list(layout.shapes[v.name]) or ''} ~ {distribution_name(v)}"
        for v in layout.variables
    )
