"""Refuse, with a remedy, the settings under which nothing can be compiled."""

import importlib

import numba

from ppbandits.core.errors import BanditError


def require_compilers() -> None:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise BanditError(
            "ppbandits calls compiled code by its address, so it cannot run with "
            "NUMBA_DISABLE_JIT set. Unset it"
        )
    try:
        importlib.import_module("pytensor.link.numba.cache")
    except (OSError, ValueError) as error:
        raise BanditError(
            f"PyTensor cannot start: {error} It needs a folder that it can write to; name one "
            "with PYTENSOR_FLAGS=base_compiledir=FOLDER, or set HOME"
        ) from error
