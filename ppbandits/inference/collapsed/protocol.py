"""What the sampler needs of a model whose conjugate part u is integrated out."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

from ppbandits.core.arrays import Floats
from ppbandits.core.rows import Rows
from ppbandits.jit import Stream, VectorFunction


class Marginal(Protocol):
    """A struct with the posterior of the hyperparameters ψ, and that of u given ψ.

    A point is ψ in unconstrained coordinates. `logdensity` and `draw` are kernels.
    """

    @property
    def place(self) -> VectorFunction:
        """The map from a point and a draw of u to θ."""

    @property
    def statistics(self) -> Floats:
        """All that the rows have changed, as one vector."""

    def logdensity(self, point: Floats, conditional: Floats) -> float:
        """Return ψ's log density up to a constant, never NaN. Write u's posterior too."""

    def draw(self, point: Floats, conditional: Floats, stream: Stream, theta: Floats) -> None:
        """Draw u from what `logdensity` wrote for this point, and fill in all of θ."""

    def conditional_shape(self) -> tuple[int, int]: ...

    def observe(self, rows: Rows) -> Self:
        """Take in rows, and return either itself or a successor with room for them."""

    def forget(self, factor: float) -> None: ...

    def state(self) -> dict[str, Any]: ...

    def restored(self, state: Mapping[str, Any]) -> Self:
        """Return a marginal in `state`, which shares with this one nothing that changes."""
