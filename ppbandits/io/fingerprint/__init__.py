"""Tell whether something that was stored belongs to a problem, or to a user's code.

Nothing stored here may depend on this package's module names or source, or on PyMC's internals,
so that a file still fits after an upgrade.
"""

from ppbandits.io.fingerprint.problem import brief, difference, take

__all__ = ["brief", "difference", "take"]
