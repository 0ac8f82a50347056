"""numpy's files, which are never unpickled."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

MAPPED_BYTES = 2**28  # A larger .npy file is memory-mapped.


def mapped(path: Path) -> np.ndarray | None:
    """Return None unless this is a large `.npy` file. One that is broken is left to `read_npy`."""
    with suppress(OSError, ValueError):
        if path.suffix.lower() == ".npy" and path.stat().st_size > MAPPED_BYTES:
            return read_npy(path)
    return None


def read_npy(path: Path) -> np.ndarray:
    with _explained():
        if path.stat().st_size > MAPPED_BYTES:
            return np.lib.format.open_memmap(path, "r")
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(path: Path) -> Any:
    """Return the archive's arrays by name, or the sparse matrix that SciPy saved in it."""
    with _explained():
        archive = Archive(path)
        if "format" not in archive.names or "shape" not in archive.names:
            return archive
        from scipy.sparse import load_npz

        return load_npz(path)


class Archive(Mapping[Hashable, np.ndarray]):
    """Each array is read once, when it is first wanted."""

    def __init__(self, path: Path) -> None:
        self._file = np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False)
        self.names: list[Hashable] = list(self._file.files)
        self._read: dict[Hashable, np.ndarray] = {}

    def __getitem__(self, name: Hashable) -> np.ndarray:
        if name not in self._read:
            with _explained(f"its array {name!r}"):
                self._read[name] = self._file[str(name)]
        return self._read[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@contextmanager
def _explained(subject: str = "it") -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, BadZipFile) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise ValueError(
                f"{subject} holds Python objects, which only pickle reads, and pickle can run any "
                "code. Save numbers or strings instead, such as labels.astype(str)."
            ) from None
        raise ValueError(f"{subject} is not as numpy saves it ({error}).") from error
