"""What the other layers may know of an action set, in one value."""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    """The sets whose shape a measure or a policy can use. Any other is `GENERAL`."""

    GENERAL = auto()
    TOP = auto()  # the best components: one, a set of them, or a ranking
    ROUTE = auto()
    MATCHING = auto()
    TREE = auto()
    BALL = auto()
    BLACK_BOX = auto()  # a user's function, whose actions are known only by its answers


@dataclass(frozen=True, slots=True)
class Structure:
    """The defaults describe a set of components of which nothing more is known."""

    kind: Kind = Kind.GENERAL
    compiled: bool = False  # the oracle is a kernel, which takes an infinite cost to mean closed

    # An action. A point is worth its dot product with the scores, and components their sum.
    single: bool = False  # it is one bare label
    ordered: bool = False  # its order means something, as in a ranking or a route
    at_most: bool = False  # it leaves out the components that do not pay
    points: bool = False  # it is a vector with an entry for each component
    fractional: bool = False  # a point's entries need not be whole numbers
    span: tuple[float, float] = 0.0, 1.0  # a range that holds 0, 1 and every entry of a point
    radius: float | None = None  # a ball's
    resolution: float | None = None  # the grid to which A* is rounded, if optima never repeat

    # The oracle.
    ranks: bool = False  # only the order of the scores decides its answer
    needs_nonnegative: bool = False  # a negative cost can leave it with no answer
    context_names: tuple[str, ...] = ()  # the entries of a round's context that it needs
    reads_any_context: bool = False  # the context may hold entries that the model does not name

    @property
    def reads_context(self) -> bool:
        return bool(self.context_names) or self.reads_any_context

    @property
    def on_graph(self) -> bool:
        return self.kind in (Kind.ROUTE, Kind.MATCHING, Kind.TREE)

    @property
    def is_ranking(self) -> bool:
        return self.kind is Kind.TOP and self.ordered
