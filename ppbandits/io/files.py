"""Write a file so that a crash leaves the old one or the new one, and never a part."""

import os
import shutil
import uuid
from pathlib import Path

import xarray as xr

from ppbandits.core.errors import StorageError


def write_netcdf(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise StorageError(f"the folder {target.parent} does not exist; create it first")
    checked = {
        name: {"fletcher32": True}
        for name, v in dataset.items()
        if v.size > 1 and v.dtype.kind in "fiu"
    }
    contents = dataset.to_netcdf(engine="h5netcdf", encoding=checked)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
