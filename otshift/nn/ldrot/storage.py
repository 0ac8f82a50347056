"""A fitted model as one safetensors file: its tensors, and the rest as a Python literal."""

import ast
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from torch import Tensor

FORMAT, VERSION = "otshift.LDROT", 1


def write(path: Any, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    """Replace the file only once the new one is whole."""
    facts = _plain(facts)
    for name, value in facts.items():
        try:
            same = ast.literal_eval(repr(value)) == value
        except (SyntaxError, ValueError):
            same = False
        if not same:
            raise ValueError(
                f"Only text, numbers and tuples of them can be saved without pickling, but the "
                f"model's {name} are {repr(value)[:200]}. Convert them to text, and fit again."
            )
    metadata = {"format": FORMAT, "version": str(VERSION), "facts": repr(facts)}
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save the model in.")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(safetensors.torch.save(copies, metadata))
        os.replace(draft, path)


def read(path: Any) -> tuple[dict[str, Tensor], dict[str, Any]]:
    path = Path(path).expanduser()
    path.open("rb").close()  # For the system's own message, if it cannot be read.
    refusal = f"{os.fspath(path)!r} is not a whole file that LDROT.save wrote."
    try:
        with safetensors.safe_open(os.fspath(path), "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(refusal)
            if metadata["version"] != str(VERSION):
                raise ValueError(
                    f"{os.fspath(path)!r} has version {metadata['version']} of the format, and "
                    f"this otshift reads version {VERSION}. Upgrade otshift."
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, ast.literal_eval(metadata["facts"])
    except (safetensors.SafetensorError, SyntaxError) as error:
        raise ValueError(refusal) from error


def _plain(value: Any) -> Any:
    """Unwrap numpy's numbers and strings, whose `repr` is no literal."""
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufSU" else value
