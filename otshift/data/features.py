"""Users' features and weights as checked numpy arrays."""

import math
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from otshift.arrays import Floats
from otshift.runtime.devices import HOST, Array, device_of, is_tensor, namespace, on_host

Columns = tuple[Hashable, ...]

MAGNITUDE = 1e70  # Beyond this, or wholly below its inverse, powers of distances leave float64.


def as_numpy(values: Any) -> np.ndarray:
    """Return an array, which shares memory where it can. Masked entries become missing values."""
    if isinstance(values, list) and values and is_tensor(values[0]):
        return np.array([as_numpy(row) for row in values])
    if is_tensor(values):
        narrow = values.is_floating_point() and values.itemsize < 4  # numpy has no bfloat16.
        return on_host(values.float() if narrow else values)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.array(None), values.data)
    return np.asarray(values)


def is_missing(value: Any) -> bool:
    try:
        return bool(value is None or value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def column_names(x: Any) -> Columns:
    """Return a data frame's column names, unless they are only 0, 1, 2 and so on."""
    names = tuple(getattr(x, "columns", ()))
    return () if names == tuple(range(len(names))) else names


def as_floats(values: Any, what: str) -> Floats:
    """Return real numbers as float32 if their type fits in it exactly, and otherwise as float64."""
    try:
        array = as_numpy(values)
        if array.ndim == 0 or array.dtype.kind not in "biufO":
            got = type(values).__name__ if array.ndim == 0 else f"values of type {array.dtype}"
            raise TypeError(f"got {got}")
        if array.dtype == object:
            array = np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        return np.ascontiguousarray(array, dtype)
    except (TypeError, ValueError) as error:
        problem = f"{what} must be a dense array of real numbers, with rows of one shape ({error})."
        raise ValueError(problem) from error


def as_features(values: Any) -> Array:
    """Do `as_floats`, but leave a tensor that is on a GPU there."""
    if device_of(values) == HOST or values.ndim == 0 or values.is_complex() or values.is_sparse:
        return as_floats(values, "the features")
    single = values.itemsize < (8 if values.is_floating_point() else 4)
    return (values.detach().float() if single else values.detach().double()).contiguous()


def checksum(x: Array) -> int:
    if not is_tensor(x):
        return zlib.crc32(x.data)
    bits = x.view(namespace(x).int32)  # A change shows in the sum of its row or of its column.
    sums = (bits.sum(dim=axis, dtype=bits.dtype) for axis in (0, 1))
    return zlib.crc32(np.concatenate([on_host(part) for part in sums]).data)


def checked_features(x: Array) -> Array:
    """Return the rows flattened, as a view, if they are finite and of a workable size."""
    if not len(x):
        raise ValueError("it has no rows.")
    if 0 in x.shape:
        raise ValueError("the features have no columns.")
    x = x.reshape(len(x), -1)
    largest = float(namespace(x).maximum(x.max(), -x.min()))
    if not largest <= MAGNITUDE:
        x = on_host(x)
        row, column = divmod(int(np.argmin(np.abs(x) <= np.float64(MAGNITUDE))), x.shape[1])
        raise ValueError(
            f"row {row} has {x[row, column]} in column {column}. "
            f"Features must be finite, not NaN, and within ±{MAGNITUDE:g}."
        )
    if 0 < largest < 1 / MAGNITUDE:
        raise ValueError(f"no feature exceeds {largest:g}, too small for float64. Rescale them.")
    return x


def normalised_weights(weights: Any, count: int) -> Floats:
    """Return float64 weights that sum to 1, and are uniform if none are given."""
    if weights is None:
        return np.full(count, 1 / count)
    values = as_floats(weights, "weights").astype(np.float64)
    if values.shape not in [(count,), (count, 1)]:
        raise ValueError(f"there are {count} rows, but the weights have shape {values.shape}.")
    values = values.ravel()
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"row {row} has weight {values[row]}. Weights must be finite, not negative."
        )
    if not values.any():
        raise ValueError("every weight is 0, which leaves no rows.")
    values /= values.max()
    return values / math.fsum(values.tolist())  # The same for every order of the rows.
