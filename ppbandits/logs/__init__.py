"""Observations as pandas tables: a user's log in, and an agent's history out."""

from ppbandits.logs.reading import from_frame
from ppbandits.logs.writing import to_frame

__all__ = ["from_frame", "to_frame"]
