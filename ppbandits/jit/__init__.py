"""Numba plumbing."""

from numba import NumbaWarning

from ppbandits.jit.addresses import VectorFunction, address_of, call_address, unpacking
from ppbandits.jit.compat import reproducible
from ppbandits.jit.kernels import inlined, kernel, pinned
from ppbandits.jit.signals import check_signals
from ppbandits.jit.stream import Stream
from ppbandits.jit.structs import Struct, struct

__all__ = [
    "NumbaWarning",
    "Stream",
    "Struct",
    "VectorFunction",
    "address_of",
    "call_address",
    "check_signals",
    "inlined",
    "kernel",
    "pinned",
    "reproducible",
    "struct",
    "unpacking",
]
