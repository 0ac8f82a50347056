"""torch's `Dataset` and `DataLoader`, and anything else that hands out one example at a time."""

import copy
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from otshift.data.sources.source import Batch, Source
from otshift.data.values import is_instance, kind_of
from otshift.runtime.devices import is_tensor
from otshift.runtime.randomness import own_randomness

TORCH = "torch.utils.data"
BATCH_ROWS = 64
KEPT_SETTINGS = "collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context", "timeout"


class Examples(Source):
    """Each example is `x`, `(x, y)`, a longer tuple or a dict. Those parts are the columns."""

    def __init__(self, data: Any) -> None:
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
    """Return a loader like this one that yields all rows in order, their number and weights."""
    torch, dataset = sys.modules["torch"], loader.dataset
    plain = loader.collate_fn is torch.utils.data.default_collate
    batched = loader.batch_sampler is not None
    size = max(loader.batch_size or 1, BATCH_ROWS if plain else 1)
    sampler = loader.batch_sampler if batched and not loader.batch_size else loader.sampler
    settings: dict[str, Any] = {"batch_size": size if batched else None}
    weights = None
    if type(sampler) is torch.utils.data.BatchSampler:
        sampler, settings["batch_size"] = sampler.sampler, max(sampler.batch_size, size)
    if is_instance(dataset, TORCH, "IterableDataset"):
        pass
    elif is_instance(sampler, TORCH, "WeightedRandomSampler"):
        settings["sampler"], weights = range(len(sampler.weights)), sampler.weights
    elif is_instance(sampler, TORCH, "RandomSampler", "SequentialSampler"):
        settings["sampler"] = range(len(sampler.data_source))
    else:
        drawn = list(copy.deepcopy(sampler, {id(dataset): dataset}))  # Its generator must not move.
        if sampler is loader.batch_sampler:
            settings = {"batch_sampler": drawn} if not plain else {"batch_size": size}
            settings |= {"sampler": sorted(chain.from_iterable(drawn))} if plain else {}
        else:
            settings["sampler"] = sorted(drawn) if batched else drawn
    if plain and type(dataset) is torch.utils.data.TensorDataset and settings["batch_size"]:
        rows = settings["sampler"]
        return [dataset[: len(rows)] if isinstance(rows, range) else dataset[rows]], None, weights
    settings |= {name: getattr(loader, name) for name in KEPT_SETTINGS}
    count = len(settings["sampler"]) if "sampler" in settings and batched else None
    return torch.utils.data.DataLoader(dataset, **settings), count, weights


def _is_indexed(data: Any) -> bool:
    return hasattr(data, "__len__") and not is_instance(data, TORCH, "IterableDataset")


def _collated(data: Any) -> Iterator[Any]:
    if is_instance(data, TORCH, "TensorDataset") and type(data).__name__ == "TensorDataset":
        yield data.tensors
        return
    examples = map(data.__getitem__, range(len(data))) if _is_indexed(data) else iter(data)
    while batch := list(islice(examples, BATCH_ROWS)):
        if isinstance(batch[0], Mapping):
            yield {name: _stacked([example[name] for example in batch]) for name in batch[0]}
        elif isinstance(batch[0], tuple) or _is_listed_pair(batch[0]):
            yield [_stacked(list(part)) for part in zip(*batch, strict=True)]
        else:
            yield [_stacked(batch)]


def _is_listed_pair(example: Any) -> bool:
    return isinstance(example, list) and bool(example) and not np.isscalar(example[0])


def _stacked(values: list[Any]) -> Any:
    """Stack tensors of one shape. Anything else stays a list."""
    if is_tensor(values[0]):
        try:
            return sys.modules["torch"].stack(values)
        except RuntimeError:
            pass
    return values


def _columns(batch: Any) -> Batch:
    if isinstance(batch, Mapping):
        return batch
    parts = isinstance(batch, tuple | list) and not isinstance(batch[0], str)
    return dict(enumerate(batch if parts else [batch]))
