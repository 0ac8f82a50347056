"""Users' features and weights as checked numpy arrays."""

import math
import zlib
from typing import Any

import numpy as np

from otshift.arrays import Floats, row_blocks
from otshift.data.lazy import LazyRows, dense_floats, is_dense_floats
from otshift.data.names import Columns, named
from otshift.runtime.devices import HOST, Array, device_of, is_tensor, namespace, on_host
from otshift.runtime.imports import loaded

MAGNITUDE = 1e70  # Beyond this, or wholly below its inverse, powers of distances leave float64.


def as_numpy(values: Any) -> np.ndarray:
    """Return an array, which shares memory where it can. Masked entries become missing values."""
    if isinstance(values, list) and values and is_tensor(values[0]):
        return np.array([as_numpy(row) for row in values])
    if is_tensor(values):
        values = values.to_dense()
        narrow = values.is_floating_point() and values.itemsize < 4  # numpy has no bfloat16.
        return on_host(values.float() if narrow else values)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.array(None), values.data)
    return np.asarray(values)


def is_sparse(values: object) -> bool:
    sparse = loaded("scipy.sparse")
    return sparse is not None and sparse.issparse(values)


def is_missing(value: Any) -> bool:
    try:
        return bool(value is None or value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def column_names(x: Any) -> Columns:
    return named(getattr(x, "columns", ()))


def as_floats(values: Any, what: str) -> Floats:
    """Return real numbers as float32 if their type fits in it exactly, and otherwise as float64."""
    try:
        array = as_numpy(values)
        if array.ndim == 0 or array.dtype.kind not in "biufO":
            got = type(values).__name__ if array.ndim == 0 else f"values of type {array.dtype}"
            raise TypeError(f"got {got}")
        if array.dtype == object:
            array = np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)
        return dense_floats(array)
    except (TypeError, ValueError) as error:
        problem = f"{what} must be an array of real numbers, with rows of one shape ({error})."
        raise ValueError(problem) from error


def as_features(values: Any) -> tuple[Array, tuple[int, ...]]:
    """Return a row of floats for each example, and the shape that a row had.

    A tensor on a GPU stays there. A sparse matrix or a memory-mapped file is not converted yet.
    """
    if isinstance(values, LazyRows):
        return values, (values.width,)
    if is_sparse(values) and values.ndim == 2 and values.dtype.kind in "biuf":
        return LazyRows(values.tocsr(copy=True), values.shape[1]), values.shape[1:]
    mapped = isinstance(values, np.memmap) and values.ndim and values.dtype.kind in "biuf"
    if mapped and not is_dense_floats(values):
        return LazyRows(values, math.prod(values.shape[1:])), values.shape[1:]
    if device_of(values) == HOST or values.ndim == 0 or values.is_complex() or values.is_sparse:
        x: Array = as_floats(values, "the features")
    else:
        single = values.itemsize < (8 if values.is_floating_point() else 4)
        x = (values.detach().float() if single else values.detach().double()).contiguous()
    return x.reshape(len(x), math.prod(x.shape[1:])), tuple(x.shape[1:])


def checksum(x: Array) -> int:
    if is_tensor(x):
        bits = x.view(namespace(x).int32)  # A change shows in the sum of its row or of its column.
        sums = (bits.sum(dim=axis, dtype=bits.dtype) for axis in (0, 1))
        return zlib.crc32(np.concatenate([on_host(part) for part in sums]).data)
    total = 0
    for block in _stored_blocks(x):
        total = zlib.crc32(np.ascontiguousarray(block).data, total)
    return total


def check_features(x: Array) -> None:
    """Refuse features that are not finite, or not of a workable size."""
    if not len(x):
        raise ValueError("it has no rows.")
    if not x.shape[1]:
        raise ValueError("the features have no columns.")
    if not (largest := largest_size(x)) <= MAGNITUDE:
        for rows in row_blocks(*x.shape):
            block = on_host(x[rows])
            for row, column in np.argwhere(~(np.abs(block) <= np.float64(MAGNITUDE)))[:1]:
                raise ValueError(
                    f"row {rows.start + row} has {block[row, column]} in column {column}. "
                    f"Features must be finite, not NaN, and within ±{MAGNITUDE:g}."
                )
    if 0 < largest < 1 / MAGNITUDE:
        raise ValueError(f"no feature exceeds {largest:g}, too small for float64. Rescale them.")


def largest_size(x: Array) -> float:
    """Return the largest absolute value, or NaN. Finite float32 is always workable, and gives 1."""
    sizes = []
    for block in [x] if is_tensor(x) else _stored_blocks(x):
        finite = block.dtype == np.float32 and math.isfinite(np.vdot(block, block))  # One pass.
        sizes += [1.0] if finite else [abs(float(block.max())), abs(float(block.min()))]
    return math.nan if any(map(math.isnan, sizes)) else max(sizes, default=0)


def _stored_blocks(x: Array) -> list[np.ndarray]:
    """Return the numbers behind some features, in blocks that stay in cache."""
    while isinstance(x, LazyRows):
        x = x.stored
    x = x.data if is_sparse(x) else np.asarray(x)
    return [x[rows] for rows in row_blocks(len(x), math.prod(x.shape[1:]))] if x.size else []


def normalised_weights(weights: Any, count: int) -> Floats:
    """Return float64 weights that sum to 1."""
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
