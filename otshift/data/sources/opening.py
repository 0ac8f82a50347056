"""Which source a container or a path is. No optional library is imported to find out."""

import errno
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from otshift.data.features import is_sparse
from otshift.data.lazy import LazyRows
from otshift.data.reading import Reading, is_path
from otshift.data.sources import stored
from otshift.data.sources.frames import Frame, is_frame
from otshift.data.sources.huggingface import HuggingFace
from otshift.data.sources.loaders import TORCH, Examples
from otshift.data.sources.source import Bare, Matrix, Source, Whole
from otshift.data.values import depth, is_arrow, is_instance
from otshift.runtime.devices import is_tensor

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data")
JSON_LINES = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
PICKLED = (".pt", ".pth", ".pkl", ".pickle", ".joblib")
SUFFIXES = (*DELIMITED, *JSON_LINES, *PARQUET, ".npy", ".npz", ".gz")
FEATURE_KEYS = ("x", "X", "data", "features", "embeddings", "images", "arr_0")
LABEL_KEYS = ("y", "Y", "target", "targets", "label", "labels", "arr_1")
CLASS_KEYS = ("classes", "target_names", "class_names")


def is_array(data: Any) -> bool:
    """Tell what numpy converts as a whole from what has to be opened."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    if isinstance(data, list | tuple):
        return not (data and (isinstance(data[0], Mapping) or _is_example(data[0])))
    if data is None or is_tensor(data) or is_sparse(data) or isinstance(data, LazyRows):
        return True
    if is_path(data) or isinstance(data, Mapping | Iterator) or is_frame(data):
        return False
    if (
        hasattr(data, "__array__")
        or isinstance(data, Sequence)
        or is_instance(data, "datasets", "Column")
    ):
        return True
    return not (hasattr(data, "__getitem__") or is_instance(data, TORCH, "DataLoader"))


def _is_example(item: Any) -> bool:
    """Tell `(x, y)` from a row or a label that is a tuple."""
    pair = isinstance(item, tuple) and len(item) == 2
    if not (pair and (is_tensor(item[0]) or hasattr(item[0], "__array_interface__"))):
        return False
    return not np.isscalar(item[0]) and getattr(item[0], "ndim", 2) > getattr(item[1], "ndim", 0)


def open_source(data: Any, reading: Reading, expected: Sequence[Hashable] = ()) -> Source:
    """`expected` are the other side's columns, by which a file's header can be found."""
    if is_path(data):
        return _open_path(Path(data).expanduser(), reading, expected)
    if is_array(data):
        data = data if isinstance(data, LazyRows) else _plain(data)
        positions = any(isinstance(name, int | np.integer) for name in reading.named)
        if positions and getattr(data, "ndim", 0) == 2 and not is_sparse(data):
            return Matrix(data, range(data.shape[1]))
        return Bare(data)
    if isinstance(data, np.ndarray):
        return Whole({name: data[name] for name in data.dtype.names or ()})
    if is_frame(data):
        return Frame(data)
    if is_instance(data, "datasets", "Dataset", "IterableDataset"):
        return HuggingFace(data)
    if is_instance(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise ValueError(f"it has the splits {', '.join(map(repr, data))}. Pass one of them.")
    return _of_mapping(data) if isinstance(data, Mapping) else Examples(data)


def _plain(values: Any) -> Any:
    if is_arrow(values) or is_tensor(values) or is_sparse(values) or not hasattr(values, "__len__"):
        return values
    return np.asanyarray(values) if hasattr(values, "__array__") else list(values)


def _of_mapping(data: Mapping[Any, Any]) -> Source:
    """A scikit-learn `Bunch`, an `.npz` file or a dict, with arrays or columns by name."""
    keys = list(data)
    x, y, classes = (
        next((name for name in names if name in keys), None)
        for names in (FEATURE_KEYS, LABEL_KEYS, CLASS_KEYS)
    )
    bunch = is_instance(data, "sklearn.utils", "Bunch")
    names = None if classes is None else np.asarray(data[classes]).tolist()
    if bunch and names is not None and len(names) == 1:  # The name of the target, not of a class.
        names = None
    if isinstance(data, stored.Archive):
        source = Whole(data, y, None if x is None else [x], names)
        source.names = [name for name in keys if name != classes]
        return source
    if x is None or not (bunch or depth(data[x]) > 1):
        return Whole({name: _plain(data[name]) for name in keys if name != classes}, y, None, names)
    titles = np.asarray(data.get("feature_names", ())).tolist()
    if isinstance(data[x], np.ndarray) and data[x].shape[1:] == (len(set(titles)),) and y:
        source = Matrix(data[x], titles)
        source.add_labels(y, _plain(data[y]), names)
        return source
    inner = open_source(data[x], Reading())
    if not isinstance(inner, Whole | Frame):
        raise ValueError(f"its {x!r} must be an array or a data frame.")
    [own] = inner.batches(inner.names, [])
    own = {x: own[inner.names[0]]} if inner.bare else own
    columns: dict[Hashable, Any] = dict(own)
    if y is not None:
        columns[y] = _plain(data[y])
    if not bunch:
        columns |= {name: _plain(data[name]) for name in keys if name not in (x, y, classes)}
    return Whole(columns, y, list(own), names)


def _open_path(path: Path, reading: Reading, expected: Sequence[Hashable]) -> Source:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.is_dir() and (path.suffix in PARQUET or next(path.glob("*.parquet"), None)):
        from pyarrow.parquet import read_table

        table = Frame(read_table(path))
        table.in_file = True
        return table
    if path.is_dir():
        from otshift.data.sources.images import ImageFolder

        return ImageFolder(path)
    if not path.is_file():
        raise ValueError(
            "it is a pipe or a device, which can be read only once. Save it as a file."
        )
    path.open("rb").close()  # For the system's own error, if there is one.
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in DELIMITED or (reading.sep and suffix not in (*PARQUET, *PICKLED, ".npy", ".npz")):
        from otshift.data.sources.delimited import Delimited

        return Delimited(path, reading, reading.named + list(expected))
    if suffix in JSON_LINES:
        from otshift.data.sources.jsonlines import JsonLines

        return JsonLines(path, reading)
    if suffix in PARQUET:
        from otshift.data.sources.parquet import Parquet

        return Parquet(path)
    if suffix in (".npy", ".npz"):
        source = open_source(
            (stored.read_npy if suffix == ".npy" else stored.read_npz)(path), reading
        )
        source.in_file = True
        return source
    if suffix in PICKLED:
        raise ValueError(
            f"a {suffix} file is read by pickle, which can run any code. If you trust it, load it "
            "yourself and pass its arrays, or save them with numpy.savez(path, x=x, y=y)."
        )
    raise ValueError(
        f"its type, {suffix or 'with no suffix'}, is not read. Save it as .csv, .tsv, .jsonl (each "
        "also as .gz), .parquet, .npz or .npy."
    )
