"""Pictures of a simulation's result, and of an agent's beliefs about a graph.

Each takes a matplotlib `ax`, or makes one, and returns it.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import xarray as xr
from scipy import special

from ppbandits.actions.graphs.edges import GraphSet
from ppbandits.agent.agent import Agent
from ppbandits.core.errors import BanditError
from ppbandits.problem.inputs import context_dict
from ppbandits.simulation.results import require_variable, with_all_dims

SIZE = (7, 4.4)
_LEGEND = "ppbandits legend entry"
_LONGEST_LABEL = 48
_FAINTEST = 1e-3  # the least probability at which an edge is coloured


def plot_regret(result: xr.Dataset, ax: Any = None, *, bounds: Any = ()) -> Any:
    """Plot mean cumulative regret with 95% intervals, and any `bounds` from `regret_bound`."""
    regret = with_all_dims(require_variable(result, "regret"))
    ax, rounds = _axes(ax), regret["round"].to_numpy()
    for name, values in zip(regret["policy"].to_numpy(), regret.to_numpy(), strict=True):
        mean = values.mean(axis=0)
        runs = len(values)
        errors = special.stdtrit(runs - 1, 0.975)
        margin = errors * values.std(axis=0, ddof=1) / np.sqrt(runs) if runs > 1 else 0
        _curve(ax, name, rounds, mean, mean - margin, mean + margin)
    for bound in [bounds] if hasattr(bounds, "at") else bounds:
        if bound.value is None:
            raise BanditError(f"there is no bound to draw: {bound}")
        ax.plot(rounds, bound.at(rounds), "--", label=bound.label, gid=_LEGEND)
    band = ", with 95% interval" if regret.sizes["run"] > 1 else ""
    return _finish(ax, "Cumulative regret", f"Mean of {_runs(regret)}{band}")


def plot_entropy(result: xr.Dataset, ax: Any = None) -> Any:
    """Plot the mean entropy of the optimal action, with the mean of its bracket."""
    return _bracketed(result, "entropy", "Entropy of A* (nats)", ax)


def plot_information_ratio(result: xr.Dataset, ax: Any = None, *, bound: Any = None) -> Any:
    """Plot the mean information ratio with its bracket, and the Γ of a `regret_bound`."""
    ax = _axes(ax)
    if bound is not None and bound.gamma is not None:
        ax.axhline(bound.gamma, color="0.3", linestyle="--", label="bound on Γ", gid=_LEGEND)
    return _bracketed(result, "information_ratio", "Information ratio Γ", ax)


def plot_probabilities(
    result: xr.Dataset, ax: Any = None, *, policy: str | None = None, run: int = 0, top: int = 8
) -> Any:
    """Plot, for one run, the `top` components' probabilities of being in the optimal action."""
    values = with_all_dims(require_variable(result, "probabilities"))
    names = values["policy"].to_numpy().tolist()
    policy = names[0] if policy is None else policy
    if policy not in names or run not in values["run"]:
        raise BanditError(f"the result has no run {run!r} of {policy!r}; its policies are {names}")
    values, ax = values.sel(policy=policy, run=run), _axes(ax)
    for index in np.argsort(-values.mean("checkpoint").to_numpy(), kind="stable")[:top]:
        curve = values.isel(component=index)
        ax.plot(curve["checkpoint"], curve, ".-", label=str(curve["component"].item()), gid=_LEGEND)
    ax.set_ylim(-0.02, 1.02)
    return _finish(ax, "P(in A*)", f"{policy}, run {run}", outside=True)


def plot_graph(
    agent: Agent,
    ax: Any = None,
    *,
    positions: Mapping[Any, Any] | None = None,
    context: Any = None,
    available: Iterable[Any] | None = None,
) -> Any:
    """Draw each edge by its probability of being in the optimal action.

    `positions` maps nodes to points. The default is the nodes' `x` and `y`, or the nodes
    themselves if they are pairs of numbers, or else a spring layout.
    """
    from matplotlib.collections import LineCollection

    if not isinstance(agent, Agent):
        raise BanditError(f"plot_graph takes an Agent, not {type(agent).__name__}")
    problem, actions = agent.problem, agent.problem.actions
    if not isinstance(actions, GraphSet):
        raise BanditError("plot_graph needs an action set on a graph, such as ShortestPath")
    places = _positions(actions.graph) if positions is None else positions
    for node in actions.nodes:
        if node not in places:
            raise BanditError(f"positions lacks the node {node!r}")
    by_component = agent.component_probabilities(context, available).to_numpy()
    chances = by_component[[problem.labels.find(edge) for edge in actions.edges]]
    order = np.argsort(chances)
    segments = np.array([[places[edge[0]], places[edge[1]]] for edge in actions.edges], float)[
        order
    ]
    ax, likely = _axes(ax), chances[order] >= _FAINTEST
    ax.add_collection(LineCollection(list(segments), colors="0.85", linewidths=0.7))
    lines = LineCollection(
        list(segments[likely]),
        array=chances[order][likely],
        cmap="viridis_r",
        clim=(0, 1),
        capstyle="round",
        linewidths=1 + 3 * chances[order][likely],
    )
    ax.add_collection(lines)
    for role, marker in ("source", "o"), ("target", "*"):
        node = getattr(actions, role, None)
        if (node := context_dict(context).get(role) if node is None else node) is not None:
            point = places[actions.nodes[actions.find_node(node, role)]]
            ax.plot(*point, marker, color="crimson", markersize=10, label=role, gid=_LEGEND)
    ax.autoscale()
    ax.set_aspect("equal")
    ax.set_axis_off()
    ax.figure.colorbar(lines, ax=ax, label="P(edge is in A*)", shrink=0.8)
    _legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    return ax


def _positions(graph: nx.Graph) -> Mapping[Any, Any]:
    nodes = dict(graph.nodes(data=True))
    if all("x" in data and "y" in data for data in nodes.values()):
        return {node: (float(data["x"]), float(data["y"])) for node, data in nodes.items()}
    if all(np.shape(node) == (2,) and np.asarray(node).dtype.kind in "iuf" for node in nodes):
        return {node: node for node in nodes}
    return nx.spring_layout(graph, weight=None, seed=0)


def _axes(ax: Any) -> Any:
    import matplotlib.pyplot as plt  # slow to import, and it picks a backend

    return plt.subplots(figsize=SIZE, layout="constrained")[1] if ax is None else ax


def _runs(values: xr.DataArray) -> str:
    return f"{values.sizes['run']:,} run" + "s" * (values.sizes["run"] > 1)


def _bracketed(result: xr.Dataset, name: str, label: str, ax: Any) -> Any:
    value = with_all_dims(require_variable(result, name))
    means = [with_all_dims(result[name + side]).mean("run") for side in ("", "_low", "_high")]
    ax, finite = _axes(ax), np.where(np.isfinite(means), means, np.nan)
    # A bracket with no upper end fills the picture; a gap would look like certainty.
    top = 1.1 * np.nanmax(finite, initial=0.0) or 1.0
    unbounded = np.isposinf(means[2].to_numpy())
    finite[2, unbounded] = top
    for index, policy in enumerate(value["policy"].to_numpy()):
        _curve(ax, policy, value["checkpoint"], *finite[:, index], marker=".")
    ax.set_ylim(0, top if unbounded.any() else None)
    return _finish(ax, label, f"Mean of {_runs(value)}, with the estimator's bracket")


def _curve(ax: Any, name: Any, x: Any, y: Any, low: Any, high: Any, **style: Any) -> None:
    (line,) = ax.plot(x, y, label=str(name), gid=_LEGEND, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def _finish(ax: Any, label: str, title: str, outside: bool = False) -> Any:
    ax.set(xlabel="Round", ylabel=label)
    ax.set_title(title, fontsize="medium", parse_math=False)
    ax.set_xlim(left=0)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    _legend(ax, **({"loc": "center left", "bbox_to_anchor": (1, 0.5)} if outside else {}))
    return ax


def _legend(ax: Any, **place: Any) -> None:
    """Names are users' text: a leading underscore must not hide one, nor `$` start mathematics."""
    lines = [line for line in ax.lines if line.get_gid() == _LEGEND or line.get_label()[:1] != "_"]
    labels = [line.get_label() for line in lines]
    labels = [
        text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…" for text in labels
    ]
    if lines:
        for text in ax.legend(lines, labels, frameon=False, **place).get_texts():
            text.set_parse_math(False)
