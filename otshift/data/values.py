"""One column of a batch: what it holds, and its values as numbers or as objects."""

import math
from numbers import Number
from typing import Any

import numpy as np

from otshift.data.features import as_floats, as_numpy, is_missing, is_sparse
from otshift.data.lazy import LazyRows
from otshift.errors import option
from otshift.runtime.devices import is_tensor
from otshift.runtime.imports import loaded

NUMBERS, TEXT, IMAGES = "numbers", "text", "images"


def is_instance(value: object, module: str, *names: str) -> bool:
    """Test for a library's type without importing it: until someone has, there are none."""
    library = loaded(module)
    return library is not None and isinstance(value, tuple(getattr(library, n, ()) for n in names))


def is_arrow(values: object) -> bool:
    return is_instance(values, "pyarrow", "Array", "ChunkedArray")


def length(values: Any) -> int:
    return values.shape[0] if is_sparse(values) else len(values)


def depth(values: Any) -> int:
    """Return the number of axes, judging a list by its first item."""
    if isinstance(values, list | tuple):
        return 1 + (depth(values[0]) if values else 0)
    return len(getattr(values, "shape", ()))


def is_absent(value: Any) -> bool:
    return not hasattr(value, "__len__") and is_missing(value)


def kind_of(values: Any) -> str:
    if is_arrow(values):
        return arrow_kind(values.type)
    if is_tensor(values) or is_sparse(values) or isinstance(values, LazyRows):
        return NUMBERS
    if not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        return f"one {type(values).__name__}"
    if isinstance(values, np.ndarray) and values.dtype != object:
        kinds = dict.fromkeys("biuf", NUMBERS) | dict.fromkeys("UST", TEXT)
        return kinds.get(values.dtype.kind, f"values of type {values.dtype}")
    first = next((value for value in values if not is_absent(value)), 0)
    if isinstance(first, str):
        return TEXT
    if is_instance(first, "PIL.Image", "Image"):
        return IMAGES
    if isinstance(first, list | tuple):
        return NUMBERS if kind_of(first) == NUMBERS else "lists"
    numeric = isinstance(first, Number) or hasattr(first, "__array__")
    return NUMBERS if numeric else f"values of type {type(first).__name__}"


def is_plain_number(dtype: Any) -> bool:
    from pyarrow import types

    return types.is_floating(dtype) or types.is_integer(dtype)


def arrow_kind(dtype: Any) -> str:
    from pyarrow import types

    if is_plain_number(dtype) or types.is_boolean(dtype):
        return NUMBERS
    if types.is_decimal(dtype) or types.is_null(dtype):
        return NUMBERS
    if hasattr(getattr(dtype, "storage_type", None), "value_type"):  # Tensors.
        return arrow_kind(dtype.storage_type)
    if types.is_dictionary(dtype):
        return TEXT if arrow_kind(dtype.value_type) == TEXT else "categories"
    if hasattr(dtype, "value_type"):
        return NUMBERS if arrow_kind(dtype.value_type) == NUMBERS else "lists"
    return TEXT if "string" in str(dtype).partition("<")[0] else f"values of type {dtype}"


def as_numbers(values: Any) -> Any:
    """Return an array or a tensor of any real type, with NaN for what is missing."""
    if is_arrow(values):
        return _arrow_numbers(values)
    if is_tensor(values) or is_sparse(values) or isinstance(values, LazyRows):
        return values
    if isinstance(values, np.ndarray):
        if values.dtype != object:
            return values
        values = values.tolist()
    first = next((value for value in values if not is_absent(value)), 0)
    if depth(first) or is_instance(first, "PIL.Image", "Image"):
        blank = np.full(np.shape(as_numpy(first)), np.nan, np.float32)
        rows = [blank if is_absent(row) else as_numpy(row) for row in values]
        for row in rows:
            check_shapes(blank.shape, row.shape)
        values = np.array(rows)
        if values.dtype != object:
            return values
    return as_floats(values, "the features")


def check_shapes(first: tuple[int, ...], later: tuple[int, ...]) -> None:
    if first != later:
        raise ValueError(
            f"its rows differ in shape: {first} and {later}. Give them one shape, or turn each "
            f"into a vector with {option('embed')}."
        )


def _arrow_numbers(values: Any) -> np.ndarray:
    import pyarrow as pa
    import pyarrow.compute as pc

    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    values = getattr(values, "storage", values)
    if not hasattr(values.type, "value_type"):
        truths = pa.types.is_boolean(values.type) and not values.null_count
        if not (truths or is_plain_number(values.type)):
            values = values.cast(pa.float64())
        return values.to_numpy(zero_copy_only=False)
    present = values.drop_null() if values.null_count else values
    shortest, longest = pc.min_max(pc.list_value_length(present)).as_py().values()
    check_shapes((shortest,), (longest,))
    flat = _arrow_numbers(present.flatten())
    rows = flat.reshape(len(present), longest or 0, *flat.shape[1:])
    if not values.null_count:
        return rows
    padded = np.full((len(values), *rows.shape[1:]), math.nan)
    padded[values.is_valid().to_numpy(zero_copy_only=False)] = rows
    return padded


def as_items(values: Any) -> list[Any]:
    """Return texts, images or other objects as a list."""
    if is_arrow(values):
        return values.to_pylist()
    return values.tolist() if isinstance(values, np.ndarray) else list(values)
