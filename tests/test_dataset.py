"""The forms that data comes in, and the errors for data that is wrong."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from problems import blobs

from otshift import Dataset, otdd, solve_otdd
from otshift.distance import bures

(X, Y), B = blobs(0), blobs(1, 45)


@pytest.mark.parametrize(
    "a",
    [
        Dataset(X, Y),
        (X.tolist(), Y.tolist()),
        [X, Y],
        (torch.tensor(X, requires_grad=True), torch.tensor(Y)),
        (list(torch.tensor(X, requires_grad=True)), list(torch.tensor(Y))),
        (np.asfortranarray(X), Y),
        (X.astype(">f8"), Y.astype(np.uint8)),
        (X.reshape(60, 1, 2, 2), Y[:, None]),
        (X, Y[:, None].tolist()),
        (pd.DataFrame(X), pd.Series(Y, dtype="category")),
    ],
)
def test_containers(a):
    assert otdd(a, B) == pytest.approx(otdd((X, Y), B), rel=1e-12)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int8, torch.bool])
def test_narrow_tensors(dtype):
    x = torch.tensor(X).to(dtype)
    assert otdd((x, Y), B) == pytest.approx(otdd((x.double(), Y), B))


@pytest.mark.parametrize(
    "names",
    [
        (1, 2, 3),
        (-1, 1),
        (0, 7, 1000),
        ("a", "b", "c"),
        (False, True),
        (0.0, 0.5, 1.0),
        (1, "1", b"x"),
        ((0, 1), (1, 0), ("a", 2)),
        tuple(np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]")),
    ],
)
def test_labels_of_any_kind(names):
    codes = Y % len(names)
    result = solve_otdd((X, [names[k] for k in codes]), B)
    assert result.distance == pytest.approx(otdd((X, codes), B))
    assert set(result.class_costs.index) == set(names)


def test_classes_name_and_order_the_labels():
    names = ["zebra", "ant", "moth", "unused"]
    for y in (Y, np.array(names)[Y]):
        dataset = Dataset(X, y, classes=names)
        np.testing.assert_array_equal(dataset.y, Y)
        assert solve_otdd(dataset, B).class_costs.index == ("zebra", "ant", "moth")


def test_listing_the_classes_allows_one_for_each_row():
    x, y = blobs(0, 300, classes=300)
    assert otdd(Dataset(x, y, classes=y), B, "means") > 0


def test_arguments_are_not_changed():
    x, y, weights = X.copy(), Y.copy(), np.arange(60.0)
    otdd(Dataset(x, y, weights=weights), B)
    for given, original in ((x, X), (y, Y), (weights, np.arange(60))):
        np.testing.assert_array_equal(given, original)
        assert given.flags.writeable


def test_statistics_are_remembered_until_the_features_change(monkeypatch):
    calls, factor = [], bures.stacked_factors
    monkeypatch.setattr(bures, "stacked_factors", lambda s: calls.append(1) or factor(s))
    x = X.copy()
    a, b = Dataset(x, Y), Dataset(*B)
    assert np.shares_memory(a.x, x)
    assert otdd(a, b) == otdd(a, b)
    assert len(calls) == 2
    x *= 2
    assert otdd(a, b) == otdd((2 * X, Y), B)
    x[3] = np.nan
    with pytest.raises(ValueError, match="'a': row 3"):
        otdd(a, b)


def replaced(values, row, value):
    values = np.array(values, float if isinstance(value, float) else object)
    values[row] = values[row + 5] = value
    return values


@pytest.mark.parametrize(
    ("b", "message"),
    [
        ((replaced(X, 7, np.nan), Y), "'b': row 7 has nan"),
        ((replaced(X, 8, -np.inf).astype(np.float32), Y), "'b': row 8 has -inf"),
        ((replaced(X, 8, 1e200), Y), r"'b': row 8 has 1e\+200"),
        ((X * 1e-200, Y), "too small"),
        ((np.ma.masked_array(X, X[4, 1] == X), Y), "'b': row 4 has nan in column 1"),
        ((X, replaced(Y, 9, np.nan)), "'b': row 9 has a missing"),
        ((X, replaced(Y, 9, None)), "'b': row 9 has a missing"),
        ((X, pd.array(replaced(Y.astype(str), 9, None), "string")), "'b': row 9 has a missing"),
        ((X, [*"ab", float("nan"), *"a" * 57]), "'b': row 2 has a missing"),
        ((pd.DataFrame(replaced(X, 6, None)).astype("Float64"), Y), "'b': row 6 has nan"),
        ((X[:0], Y[:0]), "'b': it has no rows"),
        (([], []), "'b': it has no rows"),
        ((X[:, :0], Y), "no columns"),
        ((X, Y[:59]), "60 rows of features but 59 labels"),
        (([[1, 2], [3]], [0, 1]), "one shape"),
        ((X.astype(str), Y), "real numbers"),
        ((X + 1j, Y), "real numbers"),
        ((scipy.sparse.csr_array(replaced(X, 7, np.nan)), Y), "'b': row 7 has nan"),
        ((3.5, Y), "real numbers"),
        ((np.ones((60, 20)), Y), "'a' has 4 columns and 'b' has 20"),
        ((X, X[:, 0]), "labels must be classes"),
        ((np.ones((500, 4)), np.arange(500)), "labels must be classes"),
        ((np.ones((500, 4)), [f"id{k}" for k in range(500)]), "labels must be classes"),
        ((np.ones((500, 4)), np.arange(500.0) // 2), "labels must be classes"),
        ((X, np.eye(3)[Y]), "one class for each row"),
        ((X, [{}] * 60), "hashable"),
        (X, "'b' has no labels"),
        (Dataset(None, Y, name="mine"), "'mine' has no features"),
    ],
)
def test_bad_data(b, message):
    with pytest.raises(ValueError, match=message):
        otdd((X, Y), b)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": replaced(np.ones(60), 4, -1.0)}, "row 4 has weight -1"),
        ({"weights": replaced(np.ones(60), 4, np.nan)}, "row 4 has weight nan"),
        ({"weights": np.zeros(60)}, "every weight is 0"),
        ({"weights": np.ones(3)}, "60 rows"),
        ({"classes": ["a", "b"]}, "row 2 has the label 2"),
        ({"classes": [1, 2, 3]}, "row 0 has the label 0"),
        ({"classes": ["a", "b", "a"]}, "twice"),
    ],
)
def test_bad_weights_and_classes(options, message):
    with pytest.raises(ValueError, match=f"'train': .*{message}"):
        Dataset(X, Y, name="train", **options)


def test_images_with_their_axes_in_another_order():
    images = np.ones((60, 3, 4, 4))
    with pytest.raises(ValueError, match=r"\(3, 4, 4\).*\(4, 4, 3\)"):
        otdd((images, Y), (images.transpose(0, 2, 3, 1), Y))


def test_a_copy_is_as_frozen_as_the_original():
    dataset = Dataset(X, Y)
    value, copy = otdd(dataset, B), deepcopy(dataset)
    assert otdd(copy, B) == value
    assert not any(array.flags.writeable for array in (copy.x, copy.y, copy.weights))
