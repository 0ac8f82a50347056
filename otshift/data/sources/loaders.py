"""torch's `Dataset` and `DataLoader`, and anything else that hands out one example at a time."""

import copy
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from otshift.data.sources.source import Batch, Source
from otshift.data.values import NUMBERS, depth, is_instance, kind_of
from otshift.runtime.devices import is_tensor
from otshift.runtime.randomness import own_randomness

TORCH = "torch.utils.data"
BATCH_ROWS = 64
KEPT_SETTINGS = "num_workers", "worker_init_fn", "multiprocessing_context", "timeout"


class Examples(Source):
    """Each example is `x`, `(x, y)`, a longer tuple or a dict. Those parts are the columns."""

    def __init__(self, data: Any) -> None:
        if is_instance(data, f"{TORCH}.dataloader", "_BaseDataLoaderIter"):
            raise ValueError("it is an iterator over a DataLoader. Pass the loader itself.")
        with own_randomness(0):
            if is_instance(data, TORCH, "DataLoader"):
                stream, self.length, self.weights = _in_order(data)
            else:
                stream, self.length = _collated(data), len(data) if _is_indexed(data) else None
            self._stream: Iterator[Batch] = map(_columns, stream)
            self._first: Batch = next(self._stream, {0: []})
        self._data, self.names = data, list(self._first)
        if 0 in self._first:
            self.features, self.label = [0], 1 if len(self.names) == 2 else None
        else:
            self.label = next(
                (name for name in ("label", "labels", "y") if name in self.names), None
            )
        self.by_keyword = 0 not in self._first

    def kind(self, name: Hashable) -> str:
        return kind_of(self._first[name])

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        return chain([self._first], self._stream)

    def class_names(self, name: Hashable) -> Sequence[Hashable] | None:
        return _class_names(self._data, name) if name == self.label or self.by_keyword else None


def _class_names(data: Any, name: Hashable) -> Sequence[Hashable] | None:
    """Find torchvision's `classes` or Hugging Face's `names`, also inside torch's wrappers."""
    if is_instance(data, TORCH, "DataLoader", "Subset"):
        return _class_names(data.dataset, name)
    if is_instance(data, TORCH, "ConcatDataset"):
        first, *others = (_class_names(part, name) for part in data.datasets)
        if any(names is not None and first is not None and names != first for names in others):
            raise ValueError("the parts of its ConcatDataset number their classes differently.")
        return first
    if isinstance(features := getattr(data, "features", None), Mapping):
        return getattr(features.get(name), "names", None)
    classes = getattr(data, "classes", None)
    renumbered = getattr(data, "target_transform", None) is not None
    return (
        list(classes) if isinstance(classes, list | tuple | np.ndarray) and not renumbered else None
    )


def _in_order(loader: Any) -> tuple[Iterable[Any], int | None, Any]:
    """Return batches like the loader's with all rows in order, their number and their weights."""
    data, dataset = sys.modules[TORCH], loader.dataset
    settings = {name: getattr(loader, name) for name in KEPT_SETTINGS}
    plain, batched = loader.collate_fn is data.default_collate, loader.batch_sampler is not None
    size = max(loader.batch_size or 1, BATCH_ROWS if plain else 1)
    settings["collate_fn"] = _collate if plain else loader.collate_fn
    if is_instance(dataset, TORCH, "IterableDataset"):
        stream = data.DataLoader(dataset, size if batched else None, **settings)
        return stream if batched else _in_batches(stream), None, None

    sampler = loader.batch_sampler if batched and not loader.batch_size else loader.sampler
    in_groups = sampler is loader.batch_sampler
    if regular := type(sampler) is data.BatchSampler:
        sampler, size, in_groups = sampler.sampler, max(sampler.batch_size, size), False
    rows, weights = _drawn(sampler, dataset)
    if in_groups and not plain:
        return data.DataLoader(dataset, batch_sampler=rows, **settings), None, weights
    if not (batched or regular):
        return _in_batches(data.DataLoader(dataset, None, sampler=rows, **settings)), None, weights
    if not isinstance(rows, range):
        rows = sorted(chain.from_iterable(rows) if in_groups else rows)
    if plain and type(dataset) is data.TensorDataset:
        return [dataset[: len(rows)] if isinstance(rows, range) else dataset[rows]], None, weights
    groups = data.BatchSampler(rows, size, drop_last=False)
    settings |= {"batch_sampler": groups} if batched else {"sampler": groups, "batch_size": None}
    return data.DataLoader(dataset, **settings), len(rows), weights


def _drawn(sampler: Any, dataset: Any) -> tuple[Sequence[Any], Any]:
    """Return what a sampler yields, or all rows if it only shuffles, and any weights."""
    if is_instance(sampler, TORCH, "WeightedRandomSampler") and sampler.replacement:
        return range(len(sampler.weights)), sampler.weights
    if is_instance(sampler, TORCH, "RandomSampler", "SequentialSampler"):
        return range(len(sampler.data_source)), None
    return list(
        copy.deepcopy(sampler, {id(dataset): dataset})
    ), None  # Its generator must not move.


def _collate(examples: list[Any]) -> Any:
    """torch's own way, except that it would turn rows that are lists into columns."""

    def with_arrays(part: Any) -> Any:
        return np.array(part) if isinstance(part, list) and kind_of(part) == NUMBERS else part

    first = examples[0]
    if isinstance(first, Mapping):
        if any(isinstance(part, list) for part in first.values()):
            examples = [{name: with_arrays(e[name]) for name in e} for e in examples]
    elif not _has_parts(first):
        examples = list(map(with_arrays, examples))
    elif any(isinstance(part, list) for part in first):
        examples = [tuple(map(with_arrays, example)) for example in examples]
    return sys.modules[TORCH].default_collate(examples)


def _in_batches(loader: Any) -> Iterator[Any]:
    """A loader without a batch size yields either batches or single examples."""
    stream = iter(loader)
    for first in islice(stream, 1):
        parts = list(_columns(first).values())
        single = min(map(depth, parts)) == 0 or (len(parts) == 1 and depth(parts[0]) == 1)
        yield from (_collated if single else iter)(chain([first], stream))


def _is_indexed(data: Any) -> bool:
    sized = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    return sized and not is_instance(data, TORCH, "IterableDataset")


def _collated(data: Any) -> Iterator[Any]:
    if is_instance(data, TORCH, "TensorDataset") and type(data).__name__ == "TensorDataset":
        yield data.tensors
        return
    examples = map(data.__getitem__, range(len(data))) if _is_indexed(data) else iter(data)
    while batch := list(islice(examples, BATCH_ROWS)):
        if isinstance(batch[0], Mapping):
            yield {name: _stacked([example[name] for example in batch]) for name in batch[0]}
        elif _has_parts(batch[0]):
            yield [_stacked(list(part)) for part in zip(*batch, strict=True)]
        else:
            yield [_stacked(batch)]


def _has_parts(example: Any) -> bool:
    listed = isinstance(example, list) and bool(example) and not np.isscalar(example[0])
    return listed or isinstance(example, tuple)


def _stacked(values: list[Any]) -> Any:
    """Stack tensors of one shape. Anything else stays a list."""
    if is_tensor(values[0]):
        with suppress(RuntimeError, TypeError):
            return sys.modules["torch"].stack(values)
    return values


def _columns(batch: Any) -> Batch:
    if isinstance(batch, Mapping):
        return batch
    parts = isinstance(batch, tuple | list) and not isinstance(batch[0], str)
    return dict(enumerate(batch if parts else [batch]))
