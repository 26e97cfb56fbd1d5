"""Observations as pandas tables: a user's log in, and an agent's history out."""

from ppbandits.io.logs.reading import from_frame
from ppbandits.io.logs.writing import to_frame

__all__ = ["from_frame", "to_frame"]
