"""Numba plumbing."""

from ppbandits.compiled.addresses import VectorFunction, address_of, call_address
from ppbandits.compiled.kernels import kernel, pinned, reproducible
from ppbandits.compiled.stream import Stream
from ppbandits.compiled.structs import Struct, struct

__all__ = [
    "Stream",
    "Struct",
    "VectorFunction",
    "address_of",
    "call_address",
    "kernel",
    "pinned",
    "reproducible",
    "struct",
]
