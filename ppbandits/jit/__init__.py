"""Numba plumbing."""

from ppbandits.jit.addresses import VectorFunction, address_of, call_address
from ppbandits.jit.kernels import kernel, pinned, reproducible
from ppbandits.jit.signals import check_signals
from ppbandits.jit.stream import Stream
from ppbandits.jit.structs import Struct, struct

__all__ = [
    "Stream",
    "Struct",
    "VectorFunction",
    "address_of",
    "call_address",
    "check_signals",
    "kernel",
    "pinned",
    "reproducible",
    "struct",
]
