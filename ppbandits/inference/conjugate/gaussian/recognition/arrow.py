"""Sort a Gaussian model's standard normals into local and shared, and read off its affine maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import Standardised
from ppbandits.model.analysis.tables import evaluate
from ppbandits.model.functions import Variable, flatten
from ppbandits.model.spec import ModelSpec, substitute

MAX_SHARED = 5_000
MAX_COEFFICIENTS = 100_000_000

Shaped = Sequence[tuple[tuple[int, ...], Any]]


class Arrow:
    """θ and the outcomes' means, as matrices whose rows gaussian/posterior.py describes.

    A placeholder is local if no entry of θ, and no mean, reads two local coordinates.
    """

    def __init__(
        self,
        spec: ModelSpec,
        standard: Standardised,
        theta: Shaped,
        means: Shaped,
        allow_locals: bool,
    ) -> None:
        self._spec, self._noises = spec, standard.noises
        maps = [
            flatten([pt.broadcast_to(x, shape) for shape, x in part]) for part in (theta, means)
        ]
        # A long step drowns the offsets' rounding errors, but would overflow inside an exp().
        through_exp = Forms(self._noises).passes_through_exp(maps)
        self._step = 1.0 if through_exp else 2.0**100
        self.local = self._choose_locals(pt.concatenate(maps)) if allow_locals else []
        self.shared = [noise for noise in self._noises if noise not in self.local]
        self.local_count, self.shared_count = (
            sum(map(_size, p)) for p in (self.local, self.shared)
        )
        entries = spec.theta.size + spec.outcomes.size
        if self.shared_count > MAX_SHARED or self.shared_count * entries > MAX_COEFFICIENTS:
            raise NotConjugate(
                f"its {self.shared_count:,} correlated parameters pass the exact engine's limit "
                f"({MAX_SHARED:,} parameters, or {MAX_COEFFICIENTS:,} coefficients)"
            )
        self.to_theta, self.to_means = map(self._matrix, maps)
        self.univariate_spreads = [
            substitute([spread], self._zeros())[0]
            for noise, spread in standard.spreads.items()
            if noise not in standard.joint
        ]

    def _zeros(self) -> dict[Variable, Variable]:
        return {noise: pt.zeros(noise.type.shape) for noise in self._noises}

    def _choose_locals(self, both: Variable) -> list[Variable]:
        chosen: list[Variable] = []
        taken = np.False_
        for noise in sorted(self._noises, key=_size, reverse=True):
            if not Forms([noise])(both).within(Reach.SHIFTED):
                continue
            if self._spec.reads_inputs:
                return [noise]  # which entries a second one would touch can change with the round
            changes = self._changes(both, [noise], np.ones((1, _size(noise))))
            touched = evaluate(self._spec, changes[0]) != 0
            if not np.any(taken & touched):
                chosen.append(noise)
                taken = taken | touched
        return [noise for noise in self._noises if noise in chosen]

    def _changes(self, vector: Variable, noises: list[Variable], directions: Any) -> Variable:
        """How `vector` changes along each row of `directions`, which spans the `noises`."""
        rest = {noise: zero for noise, zero in self._zeros().items() if noise not in noises}
        (partial,) = substitute([vector], rest)
        probes = np.vstack([np.zeros(directions.shape[1]), directions * self._step])
        parts = np.split(probes, np.cumsum([_size(noise) for noise in noises])[:-1], axis=1)
        stacked = {
            noise: pt.as_tensor(part.reshape(-1, *noise.type.shape).copy())
            for noise, part in zip(noises, parts, strict=True)
        }
        values = vectorize_graph(partial, stacked)
        values = pt.broadcast_to(values, (len(probes), values.shape[-1]))
        return (values[1:] - values[0]) / self._step

    def _matrix(self, vector: Variable) -> Variable:
        (offset,) = substitute([vector], self._zeros())
        columns = [offset[None], pt.full_like(offset, -1.0)[None], pt.zeros_like(offset)[None]]
        if self.local:
            count = self.local_count
            directions = np.stack([np.ones(count), np.arange(1, count + 1) / count])
            changes = self._changes(vector, self.local, directions)
            index = pt.switch(pt.eq(changes[0], 0), 0.0, pt.round(count * changes[1] / changes[0]))
            columns[1:] = [index[None] - 1, changes[:1]]
        if self.shared:
            columns.append(self._changes(vector, self.shared, np.eye(self.shared_count)))
        return pt.concatenate(columns).T


def _size(noise: Variable) -> int:
    return math.prod(noise.type.shape)
