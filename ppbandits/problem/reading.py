"""Work out from a model what a problem's arguments leave unsaid, and refuse what clashes."""

from typing import Any, NamedTuple

from ppbandits.actions.protocol import Solver
from ppbandits.core.axes import Axes
from ppbandits.core.errors import ModelError
from ppbandits.core.labels import Labels
from ppbandits.model import marginalisation
from ppbandits.model.analysis.rewards import same_mean
from ppbandits.model.components import component_dim, component_indices, same_labels
from ppbandits.model.mean.payoff import Payoff
from ppbandits.model.roles import ACTION_DATA, read_model, require_names
from ppbandits.model.spec import ModelSpec
from ppbandits.model.support import read_support
from ppbandits.problem.cascade import PricedCascade
from ppbandits.problem.feedback import Feedback
from ppbandits.problem.inputs import Inputs
from ppbandits.problem.objective import Objective


def default_payoffs(
    spec: ModelSpec, score: str | None, reward: str | None
) -> tuple[str | None, str | None]:
    """Return the names of the score and the reward. With neither, the outcome is one."""
    for role, name in ("score", score), ("reward", reward):
        require_names(role, [] if name is None else [name], spec.model.named_vars, "a variable")
    if reward is not None and (shape := spec.shape_of(spec.model[reward])) not in ((), (1,)):
        raise ModelError(f"reward={reward!r} must be a scalar, but it has the shape {shape}")
    if score is not None or reward is not None:
        return score, reward
    if len(spec.outcomes.names) > 1:
        raise ModelError("with several outcomes, say what to optimise with score= or reward=")
    (name,) = spec.outcomes.names
    if spec.shapes[name] == () and set(ACTION_DATA) & set(spec.inputs.names):
        return None, name
    return name, None


def find_components(spec: ModelSpec, score: str | None) -> tuple[int, str | None]:
    """Return the number of components, and their dim."""
    names = [*([score] if score else []), *(n for n in ACTION_DATA if n in spec.inputs.names)]
    if not names:
        raise ModelError(
            'the reward cannot depend on the action: add pm.Data("action") to the model, '
            "or pass score="
        )
    shapes = {name: spec.shape_of(spec.model[name]) for name in names}
    for name, shape in shapes.items():
        if len(shape) != 1 or not shape[0]:
            raise ModelError(
                f"{name!r} has the shape {shape}, but a score, like the action data, must be "
                "a vector with one entry for each component. Name such a vector with score="
            )
        if shape != shapes[names[0]]:
            raise ModelError(
                f"{names[0]!r} has the length {shapes[names[0]][0]}, but {name!r} has "
                f"{shape[0]}; both need one entry for each component"
            )
    (count,) = shapes[names[0]]
    named = [*(spec.model[name] for name in names), *spec.outcomes.variables]
    dim = component_dim(spec, named, count)
    for name in names if dim else ():
        # Written down, it outlives a truth that cuts the path along which it was inherited.
        (own,) = spec.model.named_vars_to_dims.setdefault(name, (dim,))
        same_labels(spec, dim, own)
    return count, dim


class Seen(NamedTuple):
    """`spec` has the action as data if a total needs it. `marginalised` is an engine's model."""

    spec: ModelSpec
    marginalised: ModelSpec
    feedback: Feedback


def read_feedback(
    spec: ModelSpec, kind: Any, solver: Solver, dim: str | None, roles: tuple[tuple[str, ...], ...]
) -> Seen:
    count, outcomes, structure = len(solver.labels), spec.outcomes, solver.structure
    indices = {name: component_indices(spec, name, dim, count) for name in outcomes.names}
    whole = all(own is None for own in indices.values())
    if whole and not set(ACTION_DATA) & set(spec.inputs.names):
        for name, shape in outcomes.shapes.items():
            if shape and kind != "full":
                raise ModelError(
                    f"the score has the length {count}, but the outcome {name!r} has the shape "
                    f"{shape}. Give both one entry for each component, or, if the outcome is "
                    'seen whole whatever the action, pass feedback="full"'
                )
    if kind == "sum" and (whole or structure.single):
        kind = "semi"  # the outcome is already the total
    if kind == "sum":
        if len(indices) > 1 or outcomes.size != count:
            raise ModelError('feedback="sum" needs one outcome, with one entry per component')
        spec = marginalisation.with_action_data(spec, count)
    marginalised = spec
    if kind == "sum" or spec.shocks.size:
        marginalised = marginalisation.without_shocks(read_model(spec.model, *roles))
    if kind == "sum":
        binary = structure.span == (0, 1) and not structure.fractional
        marginalised = marginalisation.summed(marginalised, outcomes.variables[0], binary)
    assert marginalised.theta.names == spec.theta.names
    assert marginalised.inputs.names == spec.inputs.names
    support = read_support(marginalised if kind == "sum" else spec)
    return Seen(spec, marginalised, Feedback(kind, solver, outcomes, indices, support))


def read_objective(
    seen: Seen, solver: Solver, inputs: Inputs, score: str | None, reward: str | None
) -> Objective:
    spec, cascade = seen.spec, seen.feedback.kind == "cascade"
    if cascade and score and not reward and score not in spec.outcomes.names:
        is_chance = same_mean(spec, spec.model[score], spec.outcomes.variables[0])
        if not is_chance and solver.width > 1:
            return Objective(solver, inputs, None, PricedCascade(spec, score), True)
        cascade = is_chance
    payoffs = [Payoff(spec, name) if name else None for name in (score, reward)]
    return Objective(solver, inputs, payoffs[0], payoffs[1], cascade)


def read_axes(spec: ModelSpec, components: Labels, component_dim: str | None, name: str) -> Axes:
    def labels_of(dim: str | None) -> Labels | None:
        if dim and dim == component_dim:
            return components
        coords = spec.model.coords.get(dim) or ()
        return Labels(coords) if 0 < len(set(coords)) == len(coords) else None

    shape = spec.shape_of(spec.model[name])
    dims = tuple(spec.model.named_vars_to_dims.get(name) or [None] * len(shape))
    return Axes(name, shape, dims, tuple(map(labels_of, dims)), components)
