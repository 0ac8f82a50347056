"""Every container gives the result of its arrays."""

import random
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from problems import blobs
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from torch.utils import data as td

import otshift
from otshift import Dataset, label_shift, otdd, solve_label_shift

(X, Y), B = blobs(0, 150), blobs(1, 45)
NAMES = ["zebra", "ant", "moth"]
COLUMNS = {**dict(zip("wxyz", X.T, strict=True)), "kind": Y}
FRAME, OTHER = pd.DataFrame(COLUMNS), pd.DataFrame(B[0], columns=list("wxyz")).assign(kind=B[1])
TENSORS = td.TensorDataset(torch.tensor(X), torch.tensor(Y))


class Plain:
    def __init__(self, make=lambda x, y: (torch.tensor(x), int(y))):
        self.make = make

    def __len__(self):
        return len(X)

    def __getitem__(self, k):
        return self.make(X[k % len(X)], Y[k % len(X)])  # It never raises IndexError.


class Stream(td.IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


def same_rows(dataset, rows=slice(None)):
    np.testing.assert_array_equal(dataset.x, X[rows])
    np.testing.assert_array_equal(dataset.y, Y[rows])


EXAMPLES = {
    "plain": Plain,
    "numpy": lambda: Plain(lambda x, y: (x, y)),
    "lists": lambda: Plain(lambda x, y: [x.tolist(), y]),
    "dicts": lambda: Plain(lambda x, y: {"pixels": x, "label": y}),
    "tensors": lambda: TENSORS,
    "stream": Stream,
    "generator": lambda: iter(Stream()),
    "list of pairs": lambda: list(TENSORS),
    "concatenated": lambda: td.Subset(TENSORS, range(70)) + td.Subset(TENSORS, range(70, 150)),
    "loader": lambda: td.DataLoader(Plain()),
    "shuffling": lambda: td.DataLoader(Plain(), 16, shuffle=True, drop_last=True),
    "shuffling tensors": lambda: td.DataLoader(TENSORS, 16, shuffle=True, drop_last=True),
    "workers": lambda: td.DataLoader(TENSORS + td.Subset(TENSORS, []), 100, True, num_workers=1),
    "streaming loader": lambda: td.DataLoader(Stream(), 16, drop_last=True),
    "collating": lambda: td.DataLoader(
        Plain(), 7, True, collate_fn=lambda b: td.default_collate(b)
    ),
    "batch sampler": lambda: td.DataLoader(
        Plain(), batch_sampler=td.BatchSampler(td.RandomSampler(Plain()), 16, True)
    ),
    "ready batches": lambda: td.DataLoader([TENSORS[:70], TENSORS[70:]], batch_size=None),
}


@pytest.mark.parametrize("make", EXAMPLES.values(), ids=EXAMPLES)
def test_examples_and_loaders_give_all_rows_in_order(make):
    same_rows(Dataset(make()))
    assert otdd(make(), B) == pytest.approx(otdd((X, Y), B), rel=1e-12)
    assert label_shift(make(), B) == pytest.approx(label_shift(Y, B))


def test_subsets_and_samplers():
    rows = list(range(0, 150, 4))
    same_rows(Dataset(td.Subset(Plain(), rows)), rows)
    for examples in (Plain(), TENSORS):
        same_rows(Dataset(td.DataLoader(examples, 8, sampler=td.SubsetRandomSampler(rows))), rows)
    weighted = Dataset(td.DataLoader(TENSORS, 8, sampler=td.WeightedRandomSampler(Y + 1.0, 10)))
    same_rows(weighted)
    assert weighted.weights == pytest.approx((Y + 1) / (Y + 1).sum())


@pytest.mark.parametrize("own_generator", [False, True])
def test_a_loader_and_the_global_generators_are_left_as_they_were(own_generator):
    def noisy(x, y):
        return torch.tensor(x) + torch.rand(1) + random.random() + np.random.rand(), y  # noqa: NPY002

    def epoch(touch):
        torch.manual_seed(1), random.seed(1), np.random.seed(1)  # noqa: NPY002
        generator = torch.Generator().manual_seed(2) if own_generator else None
        sampler = td.SubsetRandomSampler(range(150), generator)
        loader = td.DataLoader(Plain(noisy), 150, sampler=sampler, generator=generator)
        if touch:
            assert otdd(loader, loader) < 1e-5
        return next(iter(loader))[0]

    assert torch.equal(epoch(True), epoch(False))


def test_longer_examples_need_the_label_named():
    triples = Plain(lambda x, y: (x, 7, y))
    with pytest.raises(ValueError, match="no labels"):
        otdd(triples, B)
    same_rows(dataset := Dataset(triples, label=2))
    assert dataset.notes == ("left out the column 1",)


def test_class_names_come_along():
    examples = Plain()
    examples.classes = NAMES
    loader = td.DataLoader(td.Subset(examples, range(100)), 8)
    assert Dataset(loader).classes == tuple(NAMES)
    examples.classes = ["crane", "crane", "moth"]
    assert Dataset(loader).classes == ("crane (0)", "crane (1)", "moth")
    examples.target_transform = abs
    assert Dataset(loader).classes == (0, 1, 2)


@pytest.mark.parametrize("as_frame", [False, True])
def test_bunches(as_frame):
    iris = Dataset(load_iris(as_frame=as_frame))
    assert iris.classes == ("setosa", "versicolor", "virginica")
    assert otdd(iris, load_iris(return_X_y=True)) < 1e-5
    assert label_shift(load_digits(as_frame=as_frame), load_digits().target) < 1e-12


TABLES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda columns: pd.DataFrame(columns).astype({"kind": "category"}),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "hugging face": datasets.Dataset.from_dict,
    "as tensors": lambda columns: datasets.Dataset.from_dict(columns).with_format("torch"),
    "streamed": lambda columns: datasets.Dataset.from_dict(columns).to_iterable_dataset(),
    "records": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "structured": lambda columns: pd.DataFrame(columns).to_records(index=False),
    "dict": dict,
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_tables_are_aligned_by_name(make):
    named = {**COLUMNS, "kind": np.array(["a", "b", "c"])[Y].tolist()}
    turned = make({name: named[name] for name in ("z", "kind", "x", "w", "y")})
    expected = pytest.approx(otdd(B, (X, Y)), rel=1e-9)
    assert otdd(OTHER, turned, label="kind") == expected
    assert otdd(Dataset(OTHER, label="kind"), Dataset(turned, label="KIND")) == expected
    assert solve_label_shift(turned, turned, label="kind").classes == ("a", "b", "c")


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "hugging face", "streamed"])
def test_a_column_of_vectors(kind):
    same_rows(Dataset(TABLES[kind]({"vector": X.tolist(), "kind": Y}), label="kind"))
    mixed = Dataset(TABLES[kind]({"v": list(X[:, :3]), "z": X[:, 3], "kind": Y}), label="kind")
    same_rows(mixed)
    assert mixed.columns == ("v[0]", "v[1]", "v[2]", "z")
    with pytest.raises(ValueError, match=r"'v'.* shape"):
        Dataset(TABLES[kind]({"v": [[1.0, 2.0], [3.0]], "kind": [0, 1]}), label="kind")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, datasets.Dataset.from_dict])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"extra": X[:, 0]}, r"only 'b' has the column 'extra'.*drop=\['extra'\]"),
        ({"note": ["hi"] * 150}, r"'b'.*'note' must hold numbers.*text.*drop=\['note'\]"),
        ({"day": np.zeros(150, "M8[ms]")}, r"'b'.*'day' must hold numbers.*drop=\['day'\]"),
    ],
)
def test_odd_columns_are_named(make, changes, message):
    with pytest.raises(ValueError, match=message):
        otdd(OTHER, make(COLUMNS | changes), label="kind")
    value = otdd(OTHER, make(COLUMNS | changes), label="kind", drop=list(changes))
    assert value == pytest.approx(otdd(B, (X, Y)))
    assert label_shift(OTHER, make(COLUMNS | changes), label="kind") == label_shift(B, Y)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("column", ["x", "kind"])
def test_missing_values(make, column):
    frame = make(
        COLUMNS | {column: [None if k == 9 else v for k, v in enumerate(COLUMNS[column].tolist())]}
    )
    with pytest.raises(ValueError, match=f"row 9 .*'{column}'.*drop_incomplete=True"):
        Dataset(frame, label="kind")
    same_rows(dataset := Dataset(frame, label="kind", drop_incomplete=True), np.arange(150) != 9)
    assert "left out 1 of 150 rows" in repr(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "knd"}, "label='knd' names no column. It has the columns 'w', 'x'"),
        ({"label": Y}, "name or position of one column"),
        ({"label": "kind", "drop": ["v"]}, r"drop=\['v'\] names no column"),
        ({"label": "kind", "drop": "kind"}, "is the label"),
        ({"label": "kind", "drop": list("wxyz")}, "no columns left"),
        ({"label": "kind", "decimal": ","}, "no dataset is a file"),
        ({"label": "kind", "batch_size": 5}, "no embed="),
        ({}, "no labels.*label="),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        otdd(FRAME, OTHER, **options)


def test_options_that_nothing_takes():
    with pytest.raises(TypeError, match="lable"):
        otdd(FRAME, OTHER, lable="kind")
    with pytest.raises(ValueError, match="label='kind' names no column"):
        otdd((X, Y), B, label="kind")
    assert otdd(FRAME, B, label="kind") == pytest.approx(otdd((X, Y), B))


def test_columns_for_weights_and_by_position():
    weighted = Dataset(FRAME.assign(n=Y + 1), label="kind", weights="n")
    assert otdd(weighted, B) == pytest.approx(otdd(Dataset(X, Y, weights=Y + 1), B))
    same_rows(Dataset(np.column_stack([X, Y]), label=-1))
    assert Dataset(FRAME, label=4, features=["z", "w"]).columns == ("z", "w")


def test_hugging_face_names_order_and_transforms():
    features = {
        "v": datasets.List(datasets.Value("float64")),
        "topic": datasets.ClassLabel(names=NAMES),
    }
    table = datasets.Dataset.from_dict({"v": X.tolist(), "topic": Y}, datasets.Features(features))
    assert Dataset(table).classes == tuple(NAMES)
    same_rows(Dataset(table.select([5, 3, 4])), [5, 3, 4])
    assert Dataset(td.DataLoader(table.with_format("torch"), 8), label="topic").classes == tuple(
        NAMES
    )
    doubled = table.with_transform(lambda rows: {**rows, "v": 2 * np.array(rows["v"])})
    np.testing.assert_array_equal(Dataset(doubled).x, 2 * X)
    assert otdd((table["v"], table["topic"]), (X, Y)) < 1e-5
    assert Dataset(table.map(lambda _: {"topic": -1})).y is None
    with pytest.raises(ValueError, match="splits 'train'"):
        Dataset(datasets.DatasetDict(train=table))


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "lil_matrix"])
def test_sparse_matrices(kind):
    counts, other = (np.maximum(x, 0).round().astype(np.int16) for x in (X, B[0]))
    a = getattr(scipy.sparse, kind)(counts), Y
    assert otdd(a, (other, B[1])) == pytest.approx(otdd((counts, Y), (other, B[1])))
    assert label_shift(a, B) == label_shift(Y, B)


def test_hashed_features_are_never_made_dense():
    def spread(x):
        narrow = scipy.sparse.csr_array(x)
        return scipy.sparse.csr_array(
            (narrow.data, narrow.indices * 2**27, narrow.indptr), (len(x), 2**29)
        )

    assert otdd((spread(X), Y), (spread(B[0]), B[1])) == pytest.approx(otdd((X, Y), B))


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_memory_mapped_files_are_not_copied(dtype, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r+")
    dataset = Dataset(mapped, Y)
    assert otdd(dataset, B) == pytest.approx(otdd((X.astype(dtype), Y), B))
    mapped *= 2
    assert otdd(dataset, B) == pytest.approx(otdd((2 * X.astype(dtype), Y), B))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_priors_labelers_and_bounds_take_tables(make):
    source, target = make(COLUMNS), make({name: OTHER[name].to_numpy() for name in "zyxw"})
    expected = pytest.approx(otshift.estimate_priors((X, Y), B[0]).priors)
    assert otshift.estimate_priors(source, target, label="kind").priors == expected
    estimator = otshift.PriorEstimator(source, label="kind")
    assert estimator.estimate(target).priors == expected
    assert estimator.estimate(OTHER.assign(kind=None, id=1), drop="id").priors == expected
    model = LogisticRegression().fit(FRAME[list("wxyz")], Y)
    shift = label_shift(source, target, label="kind", labeler=model)
    assert shift == pytest.approx(label_shift(FRAME.iloc[:, :4], OTHER.iloc[:, :4], labeler=model))
    assert otshift.least_target_loss(source, OTHER, label="kind") == otshift.least_target_loss(Y, B)


def test_optional_packages_are_not_imported_to_recognise_types():
    script = """
import sys, otshift
class Rows:
    __len__ = lambda self: 2
    __getitem__ = lambda self, k: ([1.0, k], k)
otshift.Dataset(Rows()), otshift.Dataset({"a": [1, 2], "label": [0, 1]})
assert not {"torch", "pandas", "polars", "datasets", "pyarrow", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


ODD_LOADERS = {
    "rows that are lists": lambda: td.DataLoader(Plain(lambda x, y: (x.tolist(), y)), 16),
    "Hugging Face lists": lambda: td.DataLoader(
        datasets.Dataset.from_dict({"x": X.tolist(), "label": Y}), 16
    ),
    "no batch size": lambda: td.DataLoader(TENSORS, batch_size=None),
    "batches as indexes": lambda: td.DataLoader(
        TENSORS,
        None,
        sampler=td.BatchSampler(td.RandomSampler(TENSORS), 16, drop_last=True),
    ),
    "weighted without replacement": lambda: td.DataLoader(
        TENSORS, 16, sampler=td.WeightedRandomSampler(Y + 1.0, len(Y), replacement=False)
    ),
    "mixed labels": lambda: td.ConcatDataset(
        [td.Subset(TENSORS, range(26)), td.Subset(Plain(), range(26, 150))]
    ),
}


@pytest.mark.parametrize("make", ODD_LOADERS.values(), ids=ODD_LOADERS)
def test_odd_loaders(make):
    dataset = Dataset(make())
    np.testing.assert_array_equal(dataset.x, X)
    np.testing.assert_array_equal(dataset.y, Y)
    assert np.ptp(dataset.weights) == 0


def test_a_loader_of_bare_lists_keeps_its_columns():
    np.testing.assert_array_equal(Dataset(td.DataLoader(X.tolist(), 8)).x, X)
    with pytest.raises(ValueError, match="Pass the loader itself"):
        Dataset(iter(td.DataLoader(TENSORS)))


def test_a_bunch_has_named_columns():
    iris, turned = load_iris(), load_iris()
    turned.data, turned.feature_names = iris.data[:, ::-1], iris.feature_names[::-1]
    assert otdd(iris, turned) < 1e-5
    assert otdd(iris, load_iris(as_frame=True), drop=iris.feature_names[0]) < 1e-5
    assert otshift.target_risk_bound(iris, iris, iris.target, iris.target).estimable < 1e-9


def test_a_table_against_a_matrix():
    assert otdd(FRAME, {"x": B[0], "y": B[1]}, label="kind") == pytest.approx(otdd((X, Y), B))


def test_types_that_only_pandas_has():
    binned = Dataset(
        FRAME.assign(kind=pd.cut(Y, 3), w=pd.arrays.SparseArray(X[:, 0])), label="kind"
    )
    np.testing.assert_array_equal(binned.x, X)
    np.testing.assert_array_equal(binned.y, Y)
    dated = FRAME.assign(on=pd.period_range("2020-01-01", periods=len(X), freq="D"))
    for table in (dated, pa.Table.from_pandas(dated)):
        with pytest.raises(ValueError, match="'on' must hold numbers"):
            Dataset(table, label="kind")
    indexed = pa.Table.from_pandas(FRAME.set_axis(np.arange(len(X)) ** 2).rename_axis("id"))
    np.testing.assert_array_equal(Dataset(indexed, label="kind").x, X)


def test_weights_beside_given_labels():
    a, b = FRAME.assign(mass=Y + 1), OTHER.assign(mass=1)
    expected = label_shift(Dataset(None, Y, weights=Y + 1), B[1])
    pair = a.drop(columns="kind"), Y
    assert label_shift(pair, b, label="kind", weights="mass") == pytest.approx(expected)


def test_incomplete_rows_reach_no_model_and_are_noted():
    def embed(rows):
        assert np.isfinite(rows).all()
        return rows

    expected = pytest.approx(otdd((X[1:], Y[1:]), B))
    holed = FRAME.assign(w=[np.nan, *X[1:, 0]])
    result = otshift.solve_otdd(holed, OTHER, label="kind", embed=embed, drop_incomplete=True)
    assert (result.distance, "a: left out 1 of 150 rows" in repr(result)) == (expected, True)
    vectors = pd.DataFrame({"v": [None, *X[1:]], "kind": Y})
    assert otdd(vectors, B, label="kind", drop_incomplete=True) == expected
    for labels in ([None, *Y[1:]], (X, [None, *Y[1:]])):
        assert label_shift(labels, Y[1:], drop_incomplete=True) < 1e-12


def test_a_fitted_model_gets_the_features_that_it_knows():
    model = LogisticRegression().fit(FRAME[list("wxyz")], Y)
    expected = pytest.approx(label_shift(FRAME, OTHER, label="kind", labeler=model))
    assert label_shift(FRAME.iloc[:, ::-1], OTHER, label="kind", labeler=model) == expected
    with pytest.raises(ValueError, match="already fitted"):
        label_shift(FRAME, OTHER, label="kind", labeler=model, standardize=True)
    with pytest.raises(ValueError, match="already fitted"):
        otshift.estimate_priors(FRAME, OTHER, label="kind", classifier=model, standardize=True)
