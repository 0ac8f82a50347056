"""The commands and their options. Nothing here imports numpy, so that `--help` is quick."""

import argparse
import math
import re
from typing import Any, NoReturn

from otshift import __version__

FAILED, MISUSED, ABOVE = 1, 2, 3  # Exit statuses.
PER_FILE = ("label", "weights", "label_text", "sep", "decimal", "thousands", "encoding", "skip")
FOR_ALL = ("features", "drop", "one_hot", "drop_incomplete", "embed", "batch_size", "header")
DISTANCE = (
    *("method", "p", "metric", "feature_weight", "label_weight", "pseudo_labels", "standardize"),
    *("max_samples", "tol", "device", "random_state"),
)
FILES = "a CSV, TSV, Parquet, JSON Lines, .npz or .npy file, or a folder of images"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISUSED, f"{self.prog}: {message}. See {self.prog} --help.\n")


def parser() -> Parser:
    root = Parser(
        prog="otshift",
        description="How far apart two labelled datasets are, and how far their labels shifted.",
        epilog=f"Exit status: 0, {FAILED} for an error, {MISUSED} for a wrong option, "
        f"{ABOVE} above a --fail-above limit.",
    )
    root.set_defaults(files=[], label_file=[], scheduler=None)
    root.add_argument("--version", action="version", version=f"otshift {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        described = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=described, allow_abbrev=False)

    compare = command("compare", "the dataset distance (OTDD) and the label shift")
    _files(compare, "A", FILES)
    _files(compare, "B", "the dataset to compare it with")
    _reading(compare, two=True)
    _distance(compare)
    add = compare.add_argument_group("is it more than chance?").add_argument
    add("--test", action="store_true", help="compare it with random splits of all the rows")
    add("--permutations", type=int, metavar="N", help="test with this many; default 199")
    limits = _output(compare)
    limits.add_argument(
        "--fail-above", type=limit, metavar="X", help=f"exit with {ABOVE} if the OTDD is above X"
    )
    limits.add_argument(
        "--fail-above-shift", type=limit, metavar="X", help="the same for the label shift"
    )

    rank = command("rank", "order some sources by their distance from a target")
    _files(rank, "TARGET", FILES)
    _files(rank, "SOURCE", "the datasets to choose from", nargs="+")
    rank.add_argument(
        "--top", type=int, metavar="K", help="find only the nearest, which is quicker"
    )
    matrix = command("matrix", "the distance between each two of some datasets")
    _files(matrix, "FILE", FILES, nargs="+")
    for many in (rank, matrix):
        many.add_argument("--measure", choices=("otdd", "label_shift"), default="otdd")
        _reading(many, two=False)
        _distance(many)
        _output(many)

    priors = command("priors", "estimate the class shares of a target that has no labels")
    _files(priors, "SOURCE", f"labelled rows: {FILES}")
    _files(priors, "TARGET", "rows with the same features")
    _reading(priors, two=True)
    add = priors.add_argument_group("the estimate").add_argument
    add("--method", default="bayes", help="bayes (default), em, bbse, bbse_soft or rlls")
    add("--precomputed", action="store_true", help="the features are a classifier's probabilities")
    _shared(add)
    _output(priors).add_argument(
        "--fail-above",
        type=limit,
        metavar="X",
        help=f"exit with {ABOVE} if the label shift is above X",
    )

    _output(command("demo", "compare two sets of handwritten digits, with no download"))
    return root


def _files(command: argparse.ArgumentParser, name: str, summary: str, nargs: Any = 1) -> None:
    command.add_argument("files", action="extend", nargs=nargs, metavar=name, help=summary)


def _reading(command: argparse.ArgumentParser, two: bool) -> None:
    twice = "Give one of these twice to set it for the first and the second file. '' is none."
    add = command.add_argument_group("reading each file", twice if two else None).add_argument
    each: dict[str, Any] = {"action": "append"}
    add("--label", **each, type=column, metavar="COLUMN", help="the labels, by name or position")
    add("--weights", **each, type=column, metavar="COLUMN", help="each row's weight")
    add(
        "--label-text",
        **each,
        metavar="HOW",
        help="lower merges Cat and cat; exact takes labels as written",
    )
    add("--sep", **each, type=mark, metavar="CHAR", help=r"the separator, such as ';' or '\t'")
    add("--decimal", **each, metavar="CHAR", help="',' for decimal commas")
    add("--thousands", **each, metavar="CHAR", help="the mark between groups of digits")
    add("--encoding", **each, metavar="NAME", help="if it is not UTF-8")
    add("--skip", **each, type=int, metavar="N", help="the lines above the header")

    add = command.add_argument_group("reading both files").add_argument if two else add
    columns: dict[str, Any] = {"action": "append", "type": column, "metavar": "COLUMN"}
    add("--features", **columns, help="use only this column; may be repeated")
    add("--drop", **columns, help="leave this column out; may be repeated")
    add("--one-hot", **columns, help="code this column's categories as 0 and 1; may be repeated")
    add(
        "--drop-incomplete",
        action="store_true",
        default=None,
        help="leave out rows with an empty or broken cell",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add(
        "--label-file",
        action="append",
        default=[],
        metavar="FILE",
        help="labels in a file of their own, once for each dataset",
    )
    add("--embed", metavar="MODEL", help="a Hugging Face model for a text column or for images")
    add("--batch-size", type=int, metavar="N", help="the rows that it embeds at a time")


def _distance(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the distance").add_argument
    add("--method", help="gaussian (default), exact, upper_bound, diagonal or means")
    add("--p", type=int, help="2 (default), or 1 with --method exact")
    add("--metric", help="euclidean (default), or cosine with --method exact")
    add("--feature-weight", type=float, metavar="W", help="default 1")
    add("--label-weight", type=float, metavar="W", help="default 1; 0 needs no labels")
    clusters: dict[str, Any] = {"type": int, "nargs": "?", "const": True, "metavar": "K"}
    add("--pseudo-labels", **clusters, help="label a dataset that has none by k-means")
    add("--max-samples", type=int, metavar="N", help="move only a stratified sample of each")
    add("--tol", type=float, help="the interval's relative width; default 0.001")
    _shared(add)

    add = command.add_argument_group("where it runs").add_argument
    add("--device", help="cpu (default), cuda or cuda:N")
    add("--n-jobs", type=int, metavar="N", help="the cores to use; by default all")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that has otshift")


def _shared(add: Any) -> None:
    add("--standardize", action="store_true", default=None, help="scale each feature over all rows")
    add("--random-state", type=int, metavar="SEED", help="the default repeats too")


def _output(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print one JSON object")
    group.add_argument("--report", metavar="FILE.html", help="also write a page with charts")
    return group


def column(text: str) -> str | int:
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]*", text) else text


def mark(text: str) -> str:
    return "\t" if text in (r"\t", "tab") else text


def limit(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)
