"""What a conjugate family offers."""

from typing import ClassVar

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.jit import Stream, Struct


class Family(Struct):
    """An exact posterior over θ. A subclass is a `@struct`, and its first four methods are kernels.

    `STATE` names the arrays that change. Each engine has its own copies of those, and saves them.
    """

    STATE: ClassVar[tuple[str, ...]]

    def draw(self, stream: Stream, theta: Floats) -> None:
        """Fill `theta` with one draw."""
        raise NotImplementedError

    def mean(self, theta: Floats) -> bool:
        """Fill `theta` with the mean, and return whether it is finite and has a closed form."""
        raise NotImplementedError

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        """As `Engine.update`. Raise `DataError` for a value that no θ could give."""
        raise NotImplementedError

    def forget(self, factor: float) -> None:
        """Raise the likelihood of all rows so far to the power `factor`."""
        raise NotImplementedError

    def quantiles(self, levels: Floats) -> Floats | None:
        """As `Engine.quantiles`. Without them, the measures of information use draws."""
        return None

    def marginals(self, levels: Floats) -> Floats | None:
        return self.quantiles(levels)

    def condense(self, rows: Rows) -> Rows:
        """Return fewer rows with the same likelihood, if updates are dear."""
        return rows
