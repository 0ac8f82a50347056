"""What is done to datasets together: columns in one order, one scale, and labels where none are."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from otshift.arrays import Floats, Integers, row_blocks
from otshift.data.adapter import Adapter
from otshift.data.dataset import Dataset
from otshift.data.features import is_sparse
from otshift.data.layout import Layout, check_same_layout
from otshift.data.lazy import LazyRows
from otshift.data.names import Columns, Indicator, are_comparable, key, matched, without_indicators
from otshift.data.sampling import stratified
from otshift.errors import option
from otshift.options import flag, positive
from otshift.runtime.devices import Array, beside, is_tensor, on_host

CLUSTERED_ROWS = 20_000


def comparable(
    sides: Mapping[str, Any],
    options: Mapping[str, Any],
    standardize: Any = False,
    **opening: Any,
) -> tuple[Dataset, Dataset]:
    """Read two arguments, by their names, into datasets with the same features."""
    standardize = flag("standardize", standardize)
    a, b = aligned(Adapter(options).with_features(sides, **opening), list(sides))
    return standardized(a, b) if standardize else (a, b)


def aligned(datasets: Sequence[Dataset], arguments: Sequence[str]) -> tuple[Dataset, Dataset]:
    """Put the second's columns in the first's order, and give each the other's one-hot columns."""
    a, b = datasets
    first, second = map(Layout.of, datasets, arguments)
    if a.columns != b.columns:
        own = [name for name in a.columns if isinstance(name, Indicator)]
        known, coded = set(map(key, own)), {name.column for name in own}
        others = (name for name in b.columns if isinstance(name, Indicator))
        if extra := tuple(n for n in others if n.column in coded and key(n) not in known):
            first = first._replace(columns=a.columns + extra, row_shape=(len(a.columns + extra),))
            a = arranged(a, first.name, first)
    return a, arranged(b, second.name, first)


def arranged(dataset: Dataset, name: str, layout: Layout) -> Dataset:
    """Return the dataset with the columns of `layout`. Categories that are new to it are all 0."""
    own = Layout.of(dataset, name)
    if own.columns != layout.columns:
        these, those = (side.columns or tuple(range(side.width)) for side in (own, layout))
        plain, plain_like = without_indicators(these), without_indicators(those)
        named = own.columns and layout.columns
        by_name = are_comparable(plain, plain_like) if named else set(these) == set(those)
        if named and not by_name and len(plain) == len(plain_like):  # These go by position.
            these, by_name = plain_like + these[len(plain) :], True
        if by_name:
            places = tuple(matched(these, those, (layout.name, own.name)))
            if places != tuple(range(own.width)):
                return dataset.remember(_with_columns, places, layout.columns)
    check_same_layout(layout, own)
    return dataset


def _with_columns(dataset: Dataset, places: tuple[int, ...], columns: Columns) -> Dataset:
    return _converted(dataset, partial(_taken, np.array(places)), len(places), columns)


def _taken(places: Integers, rows: Array) -> Array:
    rows = rows[:, beside(places, rows)] if is_tensor(rows) else rows.take(places, axis=1)
    rows[:, beside(places < 0, rows)] = 0
    return rows


def _converted(dataset: Dataset, convert: Any, width: int, columns: Columns) -> Dataset:
    x = dataset.stored
    return dataset.with_features(
        convert(x) if is_tensor(x) else LazyRows(x, width, convert), columns
    )


def standardized(a: Dataset, b: Dataset) -> tuple[Dataset, Dataset]:
    """Give each column mean 0 and variance 1 over the rows of both. One-hot columns stay."""
    counts = [np.count_nonzero(side.weights) for side in (a, b)]
    heaviest = int(a.weights.argmax())
    anchor = on_host(a.stored[heaviest : heaviest + 1]).astype(np.float64)[0]

    def mean(term: Callable[[Floats], Floats]) -> Any:
        return sum(
            count / sum(counts) * (side.weights[rows] @ term(on_host(side.stored[rows]) - anchor))
            for side, count in zip((a, b), counts, strict=True)
            for rows in row_blocks(*side.stored.shape)
        )

    offset = mean(lambda block: block)
    spread = np.sqrt(mean(lambda block: np.square(block - offset)))
    centre, spread = anchor + offset, np.where(spread > 0, spread, 1)
    coded = [k for k, name in enumerate(a.columns) if isinstance(name, Indicator)]
    centre[coded], spread[coded] = 0, 1
    convert = partial(_scaled, centre, spread)
    a, b = (_converted(side, convert, len(centre), side.columns) for side in (a, b))
    return a, b


def _scaled(centre: Floats, spread: Floats, rows: Array) -> Array:
    scaled = (rows - beside(centre, rows)) / beside(spread, rows)
    return scaled.to(rows.dtype) if is_tensor(rows) else scaled.astype(rows.dtype, copy=False)


def without_empty_columns(a: Dataset, b: Dataset) -> tuple[Dataset, Dataset]:
    """Leave out the columns of two sparse matrices that are all 0, which no distance can see."""
    x, other = (getattr(side.stored, "stored", None) for side in (a, b))
    if not (is_sparse(x) and is_sparse(other)):
        return a, b
    columns = np.union1d(x.indices, np.append(other.indices, 0))  # type: ignore[union-attr]
    if 2 * len(columns) > a.stored.shape[1]:
        return a, b

    def narrowed(side: Dataset) -> Dataset:
        x = side.stored.stored  # Indexing it would take memory for every column.
        x = type(x)((x.data, columns.searchsorted(x.indices), x.indptr), (len(side), len(columns)))
        return side.with_features(LazyRows(x, len(columns)), ())

    return narrowed(a), narrowed(b)


def checked_clusters(pseudo_labels: Any) -> int | bool:
    if pseudo_labels is None or isinstance(pseudo_labels, bool):
        return bool(pseudo_labels)
    return positive("pseudo_labels", pseudo_labels) or False


def pseudo_labelled(
    a: Dataset, b: Dataset, clusters: int | bool, seed: int
) -> tuple[Dataset, Dataset]:
    """Label a side that has no labels by k-means. True asks for as many classes as the other's."""
    return _clustered(a, b, clusters, seed), _clustered(b, a, clusters, seed)


def _clustered(dataset: Dataset, other: Dataset, clusters: int | bool, seed: int) -> Dataset:
    if dataset.y is not None or not clusters:
        return dataset
    if clusters is True:
        if other.y is None:
            raise ValueError(
                f"Neither dataset has labels, so {option('pseudo_labels')} needs a number."
            )
        clusters = len(np.unique(other.y[other.weights > 0]))

    from sklearn.cluster import KMeans

    x = LazyRows(dataset.stored, dataset.stored.shape[1], on_host)
    rows, weights = stratified(dataset, max(CLUSTERED_ROWS, 20 * clusters), seed, dataset.name)
    points, copies = np.unique(x[rows], axis=0, return_inverse=True)  # In an order of their own.
    model = KMeans(min(clusters, len(points)), n_init=3, random_state=seed % 2**32)
    model.fit(points, sample_weight=np.bincount(copies.ravel(), weights))
    y = np.concatenate([model.predict(x[part]) for part in row_blocks(len(x), x.width // 32)])
    return dataset.with_labels(y, f"labelled by k-means, with {model.n_clusters} clusters")
