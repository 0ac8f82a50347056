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
from otshift.data.names import (
    Columns,
    Indicator,
    are_comparable,
    common_order,
    key,
    matched,
    without_indicators,
)
from otshift.data.sampling import host_rows, stratified
from otshift.errors import option
from otshift.options import flag, positive
from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.devices import Array, beside, is_tensor, on_host

CLUSTERED_ROWS = 20_000


def comparable(
    sides: Mapping[str, Any],
    options: Mapping[str, Any],
    standardize: Any = False,
    **opening: Any,
) -> list[Dataset]:
    """Read some arguments, by their names, into datasets with the same features."""
    standardize = flag("standardize", standardize)
    datasets = aligned(Adapter(options).with_features(sides, **opening), list(sides))
    return standardized(datasets) if standardize else datasets


def aligned(datasets: Sequence[Dataset], arguments: Sequence[str]) -> list[Dataset]:
    """Put all columns in the first's order, and give each dataset the others' one-hot columns."""
    layouts = list(map(Layout.of, datasets, arguments))
    first = layouts[0]
    if own := [name for name in first.columns if isinstance(name, Indicator)]:
        known, coded = set(map(key, own)), {name.column for name in own}
        others = (name for side in layouts for name in side.columns if isinstance(name, Indicator))
        extra = {key(n): n for n in others if n.column in coded and key(n) not in known}
        columns = (*first.columns, *extra.values())
        first = first._replace(columns=columns, row_shape=(len(columns),))
    result = []
    for dataset, layout in zip(datasets, layouts, strict=True):
        result.append(arranged(dataset, layout.name, first))
        if not first.columns:  # The first that has names settles their order.
            first = Layout.of(result[-1], layout.name) if result[-1].columns else first
    return result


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


def standardized(datasets: list[Dataset]) -> list[Dataset]:
    """Give each column mean 0 and variance 1 over the rows of all. One-hot columns stay."""
    a, counts = datasets[0], [np.count_nonzero(side.weights) for side in datasets]
    heaviest = int(a.weights.argmax())
    anchor = on_host(a.stored[heaviest : heaviest + 1]).astype(np.float64)[0]

    def mean(term: Callable[[Floats], Floats]) -> Any:
        return sum(
            count / sum(counts) * (side.weights[rows] @ term(on_host(side.stored[rows]) - anchor))
            for side, count in zip(datasets, counts, strict=True)
            for rows in row_blocks(*side.stored.shape)
        )

    offset = mean(lambda block: block)
    spread = np.sqrt(mean(lambda block: np.square(block - offset)))
    centre, spread = anchor + offset, np.where(spread > 0, spread, 1)
    coded = [k for k, name in enumerate(a.columns) if isinstance(name, Indicator)]
    centre[coded], spread[coded] = 0, 1
    convert = partial(_scaled, centre, spread)
    return [_converted(side, convert, len(centre), side.columns) for side in datasets]


def _scaled(centre: Floats, spread: Floats, rows: Array) -> Array:
    scaled = (rows - beside(centre, rows)) / beside(spread, rows)
    return scaled.to(rows.dtype) if is_tensor(rows) else scaled.astype(rows.dtype, copy=False)


def without_empty_columns(datasets: list[Dataset]) -> list[Dataset]:
    """Leave out the columns of sparse matrices that are all 0, which no distance can see."""
    matrices: list[Any] = [getattr(side.stored, "stored", None) for side in datasets]
    if not all(map(is_sparse, matrices)):
        return datasets
    columns = np.unique(np.concatenate([[0], *(x.indices for x in matrices)]))
    if 2 * len(columns) > matrices[0].shape[1]:
        return datasets

    def narrowed(side: Dataset) -> Dataset:
        x = side.stored.stored  # Indexing it would take memory for every column.
        x = type(x)((x.data, columns.searchsorted(x.indices), x.indptr), (len(side), len(columns)))
        return side.with_features(LazyRows(x, len(columns)), ())

    return list(map(narrowed, datasets))


def checked_clusters(pseudo_labels: Any) -> int | bool:
    if pseudo_labels is None or isinstance(pseudo_labels, bool):
        return bool(pseudo_labels)
    return positive("pseudo_labels", pseudo_labels) or False


def pseudo_labelled(datasets: list[Dataset], clusters: int | bool, seed: int) -> list[Dataset]:
    """Label those that have none by k-means. True takes the first one's number of classes."""
    if clusters is True:
        counts = (len(np.unique(d.y[d.weights > 0])) for d in datasets if d.y is not None)
        if not (clusters := next(counts, 0)):
            raise ValueError(f"No dataset has labels, so {option('pseudo_labels')} needs a number.")
    if not clusters:
        return datasets
    order = common_order(*(d.columns for d in datasets))
    return [_clustered(d, clusters, seed, order) if d.y is None else d for d in datasets]


def _clustered(dataset: Dataset, clusters: int, seed: int, order: tuple[int, ...]) -> Dataset:
    from sklearn.cluster import KMeans

    x, most = host_rows(dataset, order), max(CLUSTERED_ROWS, 20 * clusters)
    rows, weights = stratified(dataset, most, seed, dataset.name, order)
    points, copies = np.unique(x[rows], axis=0, return_inverse=True)  # In an order of their own.
    model = KMeans(min(clusters, len(points)), n_init=3, random_state=seed % 2**32)
    with single_threaded_blas():  # It would limit BLAS itself, and race with other threads' calls.
        model.fit(points, sample_weight=np.bincount(copies.ravel(), weights))
        y = np.concatenate([model.predict(x[part]) for part in row_blocks(len(x), x.width // 32)])
    return dataset.with_labels(y, f"labelled by k-means, with {model.n_clusters} clusters")
