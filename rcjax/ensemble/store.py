"""Result files: netCDF that is written whole or not at all, and checked when read."""

import contextlib
import errno
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import xarray as xr

from . import interrupts

FORMAT = 2
_LEASE_SECONDS = 15.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
_OTHER_FORMATS = {
    *(".csv", ".tsv", ".txt", ".md", ".tex", ".json", ".xls", ".xlsx", ".parquet"),
    *(".npy", ".npz", ".mat", ".pkl", ".pickle", ".png", ".jpg", ".jpeg", ".pdf", ".svg"),
}


def digest(*values: object) -> str:
    """Return a hash of strings, numbers and arrays."""
    hashed = hashlib.sha256()
    for value in values:
        array = np.asarray(value)
        hashed.update(str(array.shape).encode())
        if array.dtype.kind in "biuf":
            hashed.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
        else:
            hashed.update(repr(array.tolist()).encode())
    return hashed.hexdigest()


def _checksum(groups: Mapping[str, xr.Dataset]) -> str:
    contents = []
    for _, group in sorted(groups.items()):
        for name, value in sorted({**group.attrs, **group.variables}.items()):
            contents += [name, value]
    return digest(*contents)


@contextlib.contextmanager
def claim(out: str | os.PathLike[str]) -> Iterator[Path]:
    """Hold the sole right to write a path, and refuse one that could not be written."""
    path = Path(out).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {out}: the folder {path.parent} does not exist")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError(f"cannot write {out}: it is read-only or not a regular file")
    if path.suffix.lower() in _OTHER_FORMATS and not path.exists():
        raise ValueError(
            f"cannot write {out}: a run is saved as netCDF, so name it {path.stem}.nc, and export "
            "tables or figures from the result"
        )
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_locked(path.with_name(f".{path.name}.lock")))
            _draft(path).write_bytes(b"\0")
            _draft(path).unlink()
        except filelock.Timeout as held:
            lock = held.lock_file
            raise OSError(
                f"cannot write {out}: another run is using it, and holds {lock}"
            ) from None
        except OSError as error:
            raise OSError(f"cannot write {out}: {error.strerror}") from error
        yield path


@contextlib.contextmanager
def _locked(marker: Path) -> Iterator[None]:
    """Hold a lock file, and remove it while it is still held.

    A run that opened the file just before then finds it unlinked, and filelock gives it no lock.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(marker, blocking=False, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            # Some network file systems cannot lock. A lease that its holder must keep renewing
            # lapses by itself after a killed job, on whatever host that ran.
            lease = filelock.SoftFileLease(
                marker.with_suffix(".lease"), lease_duration=_LEASE_SECONDS
            )
            stack.enter_context(lease.acquire(timeout=1.5 * _LEASE_SECONDS))
        else:
            if not marker.exists():  # NFS only renames a removed file that is still open
                raise filelock.Timeout(str(marker))
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                marker.unlink()


def as_numbers(array: np.ndarray) -> np.ndarray:
    """Return truth values as bytes in the same memory, which leaves room for a fill value."""
    return array.view(np.int8) if array.dtype == bool else array


def missing(dtype: np.dtype) -> float:
    """Return the fill value that stands for a draw not reached."""
    if dtype.kind == "f":
        return np.nan
    limits = np.iinfo(np.int8 if dtype.kind == "b" else dtype)
    return limits.min or limits.max


def with_fill_value(variable: xr.Variable) -> xr.Variable:
    """Tell every reader of netCDF which of the variable's entries are missing."""
    if variable.dtype.kind == "f":
        return variable
    numbers = as_numbers(variable.values)
    fill_value = numbers.dtype.type(missing(variable.dtype))
    return xr.Variable(variable.dims, numbers, {"_FillValue": fill_value})


def mask(result: xr.Dataset) -> xr.Dataset:
    """Show fill values as NaN. A variable is converted only when it is used."""
    filled = [name for name, variable in result.items() if "_FillValue" in variable.attrs]
    if not filled:
        return result
    masked = xr.decode_cf(result[filled], decode_times=False, decode_timedelta=False)
    return result.assign({name: masked[name].variable for name in filled}).drop_encoding()


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def write(path: Path, result: xr.Dataset, checkpoint: xr.Dataset | None = None) -> None:
    """Replace the file at a claimed path. If that fails, the old one stays whole."""
    arrays = {name: value for name, value in result.attrs.items() if np.ndim(value)}
    root = result.drop_encoding()
    root.attrs = {name: value for name, value in result.attrs.items() if name not in arrays}
    root.attrs["rcjax_format"] = FORMAT
    groups = {
        "/": root,
        "/parameters": xr.Dataset({name: (f"{name}_index", arrays[name]) for name in arrays}),
        "/checkpoint": xr.Dataset() if checkpoint is None else checkpoint,
    }
    root.attrs["checksum"] = _checksum(groups)
    # HDF5 does not survive a full disk, so it writes to memory.
    with interrupts.postponed():
        contents = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    try:
        with _draft(path).open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, _draft(path))
        _draft(path).replace(path)
    except OSError as error:
        raise OSError(f"could not save {path}, which is as it was: {error.strerror}") from error
    finally:
        _draft(path).unlink(missing_ok=True)


def read(path: str | os.PathLike[str], *, masked: bool = True) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the result in a file, with its fill values as NaN if `masked`, and its checkpoint."""
    with Path(path).expanduser().open("rb") as file, interrupts.postponed():
        try:
            groups = _groups(file)
        except MemoryError:
            raise
        except Exception as error:  # a damaged file can trip HDF5 or xarray in any way
            raise ValueError(f"{path} is damaged, or is not a netCDF file from rcjax") from error
    result = groups["/"]
    version = result.attrs.get("rcjax_format")
    if not isinstance(version, int | np.integer):
        raise ValueError(f"{path} was not saved by rcjax")
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, newer than {FORMAT}: upgrade rcjax")
    if result.attrs.pop("checksum", None) != _checksum(groups):
        raise ValueError(f"{path} is damaged or was edited: its checksum does not match")
    del result.attrs["rcjax_format"]
    result.attrs |= {name: array.values for name, array in groups["/parameters"].items()}
    if version == 1 and result.attrs.get("partial") and "burn_in" in result.attrs:
        result = _from_format_1(result)
    return mask(result) if masked else result, groups["/checkpoint"]


def _groups(file: BinaryIO) -> dict[str, xr.Dataset]:
    with xr.open_datatree(
        file, engine="h5netcdf", decode_timedelta=False, mask_and_scale=False
    ) as tree:
        groups = {node.path: node.to_dataset(inherit=False).load() for node in tree.subtree}
    for group in groups.values():
        for variable in group.variables.values():
            if variable.dtype.kind == "f":  # xarray gives these the fill value NaN unasked
                variable.attrs.pop("_FillValue", None)
    return groups


def _from_format_1(partial: xr.Dataset) -> xr.Dataset:
    """Put fill values in place of the zeros that a run in format 1 had for draws not reached."""
    if partial.attrs["kind"] == "scan":
        return partial
    reached = partial.elapsed.values - partial.attrs["burn_in"]
    unreached = partial.draw.values >= reached[:, None]
    for name, drawn in list(partial.items()):
        as_numbers(drawn.values)[unreached] = missing(drawn.dtype)
        partial[name] = with_fill_value(drawn.variable)
    return partial


def check_same_run(path: Path, saved: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    """Refuse a file whose attributes differ from those that determine this run."""
    for name, value in identity.items():
        if name not in saved or not np.array_equal(saved[name], value):
            shown = name in saved and np.ndim(value) == np.ndim(saved[name]) == 0
            values = f" ({saved[name]} there, {value} here)" if shown else ""
            raise ValueError(
                f"{path} holds a run with another {name}{values}: pass the same, or choose "
                "another path"
            )
