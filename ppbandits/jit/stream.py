"""The random stream that Python and compiled code share."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppbandits.core.checks import generator_of
from ppbandits.jit.structs import Struct, struct


@struct
class Stream(Struct):
    """A NumPy generator that is cheap to pass to a kernel; a bare one costs microseconds."""

    generator: np.random.Generator

    @classmethod
    def seeded(cls, seed: Any = None) -> Stream:
        return cls(np.random.Generator(np.random.SFC64(seed)))

    @classmethod
    def spawn(cls, rng: Any, count: int) -> list[Stream]:
        """Return independent streams from whatever `numpy.random.default_rng` takes."""
        streams = [cls.seeded(0) for _ in range(count)]
        cls.reseed(rng, streams)
        return streams

    @staticmethod
    def reseed(rng: Any, streams: Sequence[Stream]) -> None:
        """Put existing streams where `spawn` would start new ones."""
        seeds = generator_of(rng).integers(2**64, size=(len(streams), 4), dtype=np.uint64)
        for stream, words in zip(streams, seeds, strict=True):
            stream.memory[:] = words.tobytes() + bytes(8)

    @functools.cached_property
    def memory(self) -> Any:
        """The 40 bytes of state, to copy and put back in a fraction of a microsecond."""
        address = self.generator.bit_generator.ctypes.state_address
        return memoryview((ctypes.c_char * 40).from_address(address)).cast("B")

    def words(self) -> Any:
        """Return the generator's whole state, as six unsigned integers."""
        state = self.generator.bit_generator.state
        spare = np.array([state["has_uint32"], state["uinteger"]], dtype=np.uint64)
        return np.concatenate([state["state"]["state"], spare])

    def reset(self, words: Any) -> None:
        """Continue from what `words` returned."""
        has_spare, spare = words[4:]
        self.generator.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": words[:4]},
            "has_uint32": int(has_spare),
            "uinteger": int(spare),
        }
