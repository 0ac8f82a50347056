"""The commands and their options. Nothing here imports numpy, so that `--help` is quick."""

import argparse
import math
import re
from typing import Any, NoReturn

from otshift import __version__

FAILED, MISUSED, ABOVE = 1, 2, 3  # Exit statuses.
PER_FILE = ("label", "weights", "label_text", "sep", "decimal", "thousands", "encoding", "skip")
FOR_BOTH = ("features", "drop", "one_hot", "drop_incomplete", "embed", "batch_size", "header")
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
    root.add_argument("--version", action="version", version=f"otshift {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        described = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=described, allow_abbrev=False)

    compare = command("compare", "the dataset distance (OTDD) and the label shift")
    compare.add_argument("a", metavar="A", help=FILES)
    compare.add_argument("b", metavar="B", help="the dataset to compare it with")
    _reading(compare)
    _distance(compare)
    limits = _output(compare)
    limits.add_argument(
        "--fail-above", type=limit, metavar="X", help=f"exit with {ABOVE} if the OTDD is above X"
    )
    limits.add_argument(
        "--fail-above-shift", type=limit, metavar="X", help="the same for the label shift"
    )

    priors = command("priors", "estimate the class shares of a target that has no labels")
    priors.add_argument("a", metavar="SOURCE", help=f"labelled rows: {FILES}")
    priors.add_argument("b", metavar="TARGET", help="rows with the same features")
    _reading(priors)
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


def _reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "reading each file",
        "Give one of these twice to set it for the first and the second file. '' is none.",
    ).add_argument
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

    add = command.add_argument_group("reading both files").add_argument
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
    add(
        "--method",
        default="gaussian",
        help="gaussian (default), exact, upper_bound, diagonal or means",
    )
    add("--p", type=int, default=2, help="2 (default), or 1 with --method exact")
    add("--metric", default="euclidean", help="euclidean (default), or cosine with --method exact")
    add("--feature-weight", type=float, default=1, metavar="W", help="default 1")
    add("--label-weight", type=float, default=1, metavar="W", help="default 1; 0 needs no labels")
    add(
        "--pseudo-labels",
        type=int,
        nargs="?",
        const=True,
        default=False,
        metavar="K",
        help="label a dataset that has none by k-means",
    )
    add("--max-samples", type=int, metavar="N", help="move only a stratified sample of each")
    add("--tol", type=float, default=1e-3, help="the interval's relative width; default 0.001")
    add("--device", help="cpu (default), cuda or cuda:N")
    _shared(add)


def _shared(add: Any) -> None:
    add("--standardize", action="store_true", help="scale each feature over both datasets")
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
