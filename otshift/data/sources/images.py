"""A folder of images, with a folder for each class."""

import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from otshift.data.sources.source import Batch, Source
from otshift.data.values import IMAGES, TEXT
from otshift.runtime.threads import parallel_map

BATCH_ROWS = 64
SUFFIX = re.compile(r"\.(avif|bmp|gif|jpe?g|p[gp]m|png|tiff?|webp)", re.IGNORECASE)


class ImageFolder(Source):
    textual = in_file = True
    features = ("image",)

    def __init__(self, folder: Path) -> None:
        found = sorted(_files(folder))
        self._folder = folder
        self._paths = [path for path in found if SUFFIX.fullmatch(path.suffix)]
        if not self._paths:
            raise ValueError("it is a folder without images. Give a file, or a folder of images.")
        if others := [path for path in found if not SUFFIX.fullmatch(path.suffix)]:
            example = str(others[0].relative_to(folder))
            self.notes = (
                f"left out files that are not images: {len(others)}, such as {example!r}",
            )
        loose = [path for path in self._paths if path.parent == folder]
        if 0 < len(loose) < len(self._paths):
            raise ValueError(f"{loose[0].name!r} is in no class's folder. Move it into one.")
        self.names = ["image"] if loose else ["image", "label"]
        self.label = None if loose else "label"
        self.length = len(self._paths)

    def kind(self, name: Hashable) -> str:
        return IMAGES if name == "image" else TEXT

    def batches(self, numbers: list[Hashable], others: list[Hashable]) -> Iterator[Batch]:
        for start in range(0, len(self._paths), BATCH_ROWS):
            paths = self._paths[start : start + BATCH_ROWS]
            batch: dict[Hashable, Any] = {"label": [self._inside(path).parts[0] for path in paths]}
            if "image" in numbers + others:
                work = 500 * len(paths) * paths[0].stat().st_size
                batch["image"] = parallel_map(self._decoded, paths, work)
            yield batch

    def cell(self, row: int, name: Hashable) -> tuple[str, str | None]:
        return repr(str(self._inside(self._paths[row]))), None

    def _inside(self, path: Path) -> Path:
        return path.relative_to(self._folder)

    def _decoded(self, path: Path) -> Image.Image:
        try:
            with Image.open(path) as image:
                ImageOps.exif_transpose(image, in_place=True)
                return in_colour(image)
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"{str(self._inside(path))!r} cannot be read: {error}") from error


def in_colour(image: Image.Image) -> Image.Image:
    """Return 8-bit RGB. Pillow alone would clip 16 bits to 8, and show what is transparent."""
    if image.mode == "F":
        raise OSError("its pixels are floats, of no fixed range. Save them in an .npz file.")
    if image.has_transparency_data:  # On grey, both black and white shapes show.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    wide = image.mode.startswith("I")
    return (image.convert("I").point(lambda value: value / 257) if wide else image).convert("RGB")


def _files(folder: Path) -> Iterator[Path]:
    """Yield the files that are not hidden, also through links."""
    for path in folder.iterdir():
        if not path.name.startswith((".", "__MACOSX")):
            yield from _files(path) if path.is_dir() else [path]
