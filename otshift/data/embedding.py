"""`embed=`: a function, a torch module or a model's name, as a function from batches to vectors."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from otshift.data.features import as_floats, as_numpy, is_sparse
from otshift.data.reading import is_path
from otshift.data.values import IMAGES, NUMBERS, TEXT, as_numbers, is_instance, kind_of, length
from otshift.runtime.devices import is_tensor
from otshift.runtime.modes import evaluating


class Embedding:
    def __init__(self, embed: Any, batch_size: int) -> None:
        self.of, self.batch_size = embed, batch_size
        self._pretrained: dict[str, Callable[[list[Any]], Any]] = {}

    def __call__(self, inputs: Any) -> np.ndarray:
        """Embed rows: an array, a tensor, a list, or a dict or tuple of several such."""
        named = inputs if isinstance(inputs, dict) else None
        parts = list(named.values()) if named else inputs if isinstance(inputs, tuple) else [inputs]
        count, vectors = length(parts[0]), []
        for start in range(0, count, self.batch_size):
            batch = [_rows(part, slice(start, start + self.batch_size)) for part in parts]
            output = self._applied(dict(zip(named, batch, strict=True)) if named else batch)
            vectors.append(_checked(output, length(batch[0])))
        return np.concatenate(vectors)

    def _applied(self, batch: list[Any] | dict[str, Any]) -> Any:
        kind = kind_of(batch[0]) if isinstance(batch, list) else NUMBERS
        if is_path(self.of):
            if kind not in self._pretrained:
                from otshift.data.pretrained import pretrained

                self._pretrained[kind] = pretrained(os.fspath(self.of), kind)
            return self._pretrained[kind](*batch)
        if is_instance(self.of, "torch.nn", "Module"):
            return _through_module(self.of, batch, kind)
        return self.of(batch) if isinstance(batch, dict) else self.of(*batch)


def _rows(values: Any, rows: slice) -> Any:
    """Return rows that may be changed in place without harm to the user's data."""
    part = values[rows]
    if isinstance(part, np.ndarray):
        return np.array(part)
    return part.clone() if is_tensor(part) else part


def _through_module(module: Any, batch: list[Any] | dict[str, Any], kind: str) -> Any:
    """Run it for inference, on its own device and in its own type, and leave it as it was."""
    import torch

    weight = next((p for p in module.parameters() if p.is_floating_point()), None)
    parts = list(module.modules())
    looks_up = any(isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in parts)

    def prepared(values: Any) -> Any:
        if kind == IMAGES:  # As torchvision's ToTensor gives them.
            pixels = as_numbers(values)
            values = np.moveaxis(pixels.reshape(*pixels.shape[:3], -1), 3, 1) / np.float32(255)
        elif kind != NUMBERS:
            return values
        values = values.toarray() if is_sparse(values) else as_numbers(values)
        tensor = torch.as_tensor(values)
        if weight is None:
            return tensor
        tokens = looks_up and not tensor.is_floating_point()
        return tensor.to(weight.device, tensor.dtype if tokens else weight.dtype)

    with torch.no_grad(), evaluating(module):
        encodes = is_instance(module, "sentence_transformers", "SentenceTransformer")
        if encodes and kind in (TEXT, IMAGES):
            return module.encode(*batch, show_progress_bar=False)
        if isinstance(batch, dict):
            return module(**{name: prepared(values) for name, values in batch.items()})
        return module(*map(prepared, batch))


def _checked(output: Any, count: int) -> np.ndarray:
    if isinstance(output, Mapping) and "pooler_output" in output:
        output = output["pooler_output"]
    if isinstance(output, Mapping | tuple) or output is None:
        raise ValueError(
            f"embed returned a {type(output).__name__}, not an array. Wrap it in a function that "
            "picks the vectors."
        )
    vectors = as_floats(output.toarray() if is_sparse(output) else output, "what embed returns")
    if len(vectors) != count:
        raise ValueError(f"embed returned shape {vectors.shape} for a batch of {count} rows.")
    return np.array(as_numpy(vectors)).reshape(count, -1)  # It may use its output's memory again.
