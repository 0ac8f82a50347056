"""Embedding, standardising, one-hot coding, pseudo-labels and `max_samples`."""

import sys
import tracemalloc

import datasets
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
import transformers
from PIL import Image
from problems import blobs
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader, TensorDataset

import otshift
from otshift import Dataset, label_shift, load, otdd, solve_otdd

A, B = blobs(0, 150), blobs(1, 100)
X, Y = A
W = np.random.default_rng(0).normal(size=(4, 6))
TEXTS = pd.DataFrame({"text": ["a cat", "a dog", "cat cat", "dog a dog"] * 3, "label": [0, 1] * 6})


def frame(x, y):
    return pd.DataFrame(x, columns=list("wxyz")).assign(label=y)


def test_a_function_sees_each_row_once_in_batches_and_in_one_order():
    sizes = []

    def embed(rows):
        sizes.append(rows.shape[0])
        rows *= 2
        return rows @ W / 2

    expected, x = pytest.approx(otdd((X @ W, Y), (B[0] @ W, B[1]))), X.copy()
    assert otdd((x, Y), B, embed=embed, batch_size=60) == expected
    assert sizes == [60, 60, 30, 60, 40]
    np.testing.assert_array_equal(x, X)
    turned = frame(*B)[["z", "label", "w", "y", "x"]]
    assert otdd(frame(*A), turned, label="label", embed=embed) == expected
    assert (
        otdd(Dataset(frame(*A), label="label"), Dataset(turned, label="label"), embed=embed)
        == expected
    )
    assert otdd(Dataset(*A), (scipy.sparse.csr_array(B[0]), B[1]), embed=embed) == expected


def test_a_module_runs_for_inference_and_is_left_as_it_was():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Dropout(), torch.nn.BatchNorm1d(3))
    with torch.no_grad():
        a, b = ((net.eval()(torch.tensor(x).float()), y) for x, y in (A, B))
    net.train()[1].eval()
    loader = DataLoader(TensorDataset(*map(torch.tensor, A)), 10, shuffle=True)
    assert otdd(loader, B, embed=net) == pytest.approx(otdd(a, b), rel=1e-5)
    assert [part.training for part in net] == [True, False, True]
    assert not net[2].num_batches_tracked


def test_a_module_gets_tokens_and_masks_by_name():
    class Bag(torch.nn.Module):
        def forward(self, ids, mask):
            return (self.words(ids) * mask[..., None]).sum(1)

    bag, ids = Bag(), torch.arange(24).view(8, 3) % 5
    bag.words = torch.nn.Embedding(5, 2)
    rows = [{"ids": row, "mask": row > 0, "labels": k % 2} for k, row in enumerate(ids)]
    np.testing.assert_allclose(Dataset(DataLoader(rows), embed=bag).x, bag(ids, ids > 0).detach())


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda rows: rows[:1], "shape .* for a batch of 64 rows"),
        (lambda rows: rows * np.nan, "embed returned nan for row 0"),
        (lambda rows: (rows, rows), "returned a tuple"),
        ("some/model", "takes text or images"),
        (3, "must be a function"),
    ],
)
def test_bad_embeddings(embed, message):
    with pytest.raises(ValueError, match=message):
        otdd(A, B, embed=embed)


def counts(texts):
    return [[text.count("cat"), text.count("dog")] for text in texts]


def test_text():
    expected = counts(TEXTS.text)
    assert Dataset(TEXTS, label="label", embed=counts).x.tolist() == expected
    for texts in (TEXTS.text, TEXTS.text.tolist(), TEXTS.text.to_numpy(str)):
        assert Dataset(texts, TEXTS.label, embed=counts).x.tolist() == expected
    wider = TEXTS.assign(id=range(12))
    with pytest.raises(ValueError, match=r"features=\['text'\]"):
        Dataset(wider, label="label", embed=counts)
    both = Dataset(wider, label="label", embed=counts, features=["text", "id"])
    assert both.columns == ("text[0]", "text[1]", "id")
    holed = TEXTS.assign(text=TEXTS.text.mask(TEXTS.index == 5))
    with pytest.raises(ValueError, match="row 5"):
        Dataset(holed, label="label", embed=counts)
    assert len(Dataset(holed, label="label", embed=counts, drop_incomplete=True)) == 11
    with pytest.raises(ValueError, match="would be ignored"):
        label_shift(TEXTS, TEXTS, label="label", embed=counts)


TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def test_a_text_model_by_name(tmp_path, monkeypatch):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "dog"]
    model = tmp_path / "model"
    transformers.BertTokenizer({word: k for k, word in enumerate(words)}).save_pretrained(model)
    transformers.BertModel(transformers.BertConfig(vocab_size=8, **TINY)).save_pretrained(model)
    TEXTS.to_csv(tmp_path / "texts.csv")
    direct = SentenceTransformer(str(model))
    expected = direct.encode(TEXTS.text.tolist())
    for embed in (str(model), direct):
        found = load(tmp_path / "texts.csv", "label", embed=embed, batch_size=5).x
        np.testing.assert_allclose(found, expected, atol=1e-5)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match='pip install "sentence-transformers'):
        load(tmp_path / "texts.csv", "label", embed=model)


def test_an_image_model_by_name(tmp_path):
    config = transformers.ViTConfig(image_size=8, patch_size=4, **TINY)
    classifier = transformers.ViTForImageClassification(config).eval()  # It has no pooler.
    processor = transformers.ViTImageProcessorPil(size={"height": 8, "width": 8})
    classifier.save_pretrained(model := tmp_path / "model"), processor.save_pretrained(model)
    images = [Image.new("RGB", (9 + k, 12), (50 * k, 0, 9)) for k in range(4)]
    for k, image in enumerate(images):
        (folder := tmp_path / "images" / "ab"[k // 2]).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{k}.png")
    expected = classifier.vit(**processor(images, return_tensors="pt"))[0][:, 0].detach()
    table = datasets.Dataset.from_dict({"image": images, "label": [0, 0, 1, 1]})
    for data in (tmp_path / "images", table):
        np.testing.assert_allclose(Dataset(data, embed=model).x, expected, atol=1e-5)


def test_standardizing_pools_both_sides(device):
    units = np.array([1e-3, 1, 1e4, 0])
    a, b = ((x * units + 1e3, y) for x, y in (A, B))
    scaler = StandardScaler().fit(np.vstack([a[0], b[0]]))
    expected = otdd(*((scaler.transform(x), y) for x, y in (a, b)))
    assert otdd(a, b, standardize=True, device=device) == pytest.approx(expected, rel=2e-3)
    absent = Dataset(np.vstack([a[0], np.full(4, 1e9)]), [*Y, 0], weights=[1] * 150 + [0])
    assert otdd(absent, b, standardize=True) == pytest.approx(expected)


def test_one_hot_columns_cover_both_sides(tmp_path):
    a = frame(*A).assign(colour=np.array(["red", "blue", "grey"])[np.arange(150) % 3], size=1)
    b = frame(*B).assign(
        size=np.arange(100) % 2, colour=np.where(np.arange(100) % 4, "red", "pink")
    )
    coded = pd.get_dummies(pd.concat([a, b]), columns=["colour", "size"])
    expected = pytest.approx(otdd(coded[:150], coded[150:], label="label"))
    options = {"label": "label", "one_hot": ["colour", "size"]}
    b.to_csv(tmp_path / "b.csv")
    assert otdd(a, tmp_path / "b.csv", **options) == expected
    assert otdd(Dataset(a, **options), Dataset(b, **options)) == expected
    assert otshift.PriorEstimator(a, **options).estimate(b).priors.sum() == pytest.approx(1)
    only = {"label": "label", "one_hot": "colour", "features": "colour", "label_weight": 0}
    assert otdd(a, b, standardize=True, **only) == pytest.approx(np.sqrt(4 / 3))


def test_pseudo_labels_find_clear_clusters():
    x = X / 10 + 20 * np.eye(4)[Y]
    expected = pytest.approx(otdd(B, (x, Y)))
    assert otdd(B, x, pseudo_labels=True) == expected
    assert (
        otdd(frame(*B), frame(x, Y).drop(columns="label"), label="label", pseudo_labels=3)
        == expected
    )
    assert otdd(X, X[::-1], pseudo_labels=7) < 1e-5
    with pytest.raises(ValueError, match="needs a number"):
        otdd(X, X, pseudo_labels=True)


@pytest.mark.parametrize("method", ["gaussian", "diagonal", "exact"])
@pytest.mark.parametrize("reg", [None, 1.0])
def test_a_sample_is_at_zero_from_itself_in_any_order(method, reg):
    x, y = blobs(2, 600)
    order = np.random.default_rng(0).permutation(600)
    result = solve_otdd(
        (x.round(), y), (x.round()[order], 5 - y[order]), method, reg=reg, max_samples=50
    )
    assert result.sampled
    assert result.distance < 1e-5


def test_a_sample_keeps_the_class_shares_and_the_statistics_of_all_rows(device):
    (x, y), b = blobs(2, 900), blobs(3, 700)
    y[:3], weights = [7, 8, 8], np.arange(900) % 5 + (np.arange(900) < 3)
    a = Dataset(x, y, weights=weights)
    whole, part = solve_otdd(a, b), solve_otdd(a, b, max_samples=120, device=device)
    assert (whole.sampled, part.sampled, [len(rows) for rows in part.rows]) == (
        False,
        True,
        [120, 120],
    )
    assert "120 of the 900 rows" in repr(part)
    np.testing.assert_allclose(part.class_costs, whole.class_costs, rtol=1e-6)
    np.testing.assert_allclose(
        part.class_flow.values.sum(1), whole.class_flow.values.sum(1), rtol=1e-6
    )
    assert weights[part.rows[0]].all()
    assert set(part.plan.nonzero()[0]) == set(part.rows[0])
    assert part.distance == pytest.approx(whole.distance, rel=0.1)


def test_a_sample_is_seeded_and_only_taken_if_needed():
    first, again, other = (
        otdd(A, B, max_samples=30, random_state=seed) for seed in (None, None, 1)
    )
    assert first == again != other
    assert otdd(A, B, max_samples=150) == otdd(A, B)
    for most, message in ((2, "3 classes, and each needs a row"), (0, "whole number from 1")):
        with pytest.raises(ValueError, match=message):
            otdd(A, B, max_samples=most)


@pytest.mark.parametrize(("kept", "options"), [(5, {"max_samples": 30}), (4, {"pseudo_labels": 9})])
def test_the_order_of_named_columns_changes_no_sample(kept, options):
    a, b = (pd.DataFrame(x, columns=list("srqp")).assign(label=y) for x, y in (A, B))
    a, b = a.iloc[:, :kept], b[["q", "label", "s", "p", "r"]]
    options = {**options, "label": "label", "tol": 1e-9}
    assert otdd(a, b, **options) == pytest.approx(otdd(b, a, **options), rel=1e-5)


def test_a_frame_and_its_array_give_the_same_sample():
    assert otdd((pd.DataFrame(X, columns=list("srqp")), Y), A, max_samples=30) < 1e-5


def test_a_sample_of_repeated_rows_keeps_their_proportions():
    x = np.repeat([0.0, 1, 2], [500, 300, 200])
    rows = solve_otdd(x, x, label_weight=0, max_samples=100).rows[0]
    assert np.bincount(x[rows].astype(int)).tolist() == [50, 30, 20]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_sampled_file_is_never_copied(dtype, tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", dtype, (40_000, 256))
    x[:] = np.random.default_rng(0).random(x.shape, np.float32)
    y, other = np.arange(40_000) % 3, (np.array(x[:200]), np.arange(200) % 2)
    otdd(other, other)
    tracemalloc.start()
    otdd((x, y), other, max_samples=200, standardize=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size * 4 / 2


@pytest.mark.parametrize("embed", [None, lambda rows: rows], ids=["named", "unnamed"])
def test_categories_are_matched_by_name(embed):
    source = frame(*A).assign(k=np.array(list("uvw"))[Y])
    target = source[Y > 0]
    options = {"label": "label", "one_hot": "k", "embed": embed}
    estimate = otshift.PriorEstimator(source, **options).estimate(target)
    assert estimate.priors[0] < 0.03
    by_hand = np.column_stack([X, np.eye(3)[Y]])
    expected = pytest.approx(otdd((by_hand, Y), (by_hand[Y > 0], Y[Y > 0])), rel=1e-3)
    assert otdd(source, target.rename(columns={"k": "K"}), **options) == expected
    assert otdd(target, source, **options) == expected


def test_categories_that_only_seem_to_differ():
    plain, options = frame(*A), {"label": "label", "one_hot": "k"}
    assert otdd(plain.assign(k=Y > 0), plain.assign(k=1 * (Y > 0)), **options) < 1e-5
    with pytest.raises(ValueError, match="'k=Red' and 'b' has 'k=red'"):
        otdd(plain.assign(k="Red"), plain.assign(k="red"), **options)
    with pytest.raises(ValueError, match="only 'a' has the column 'k'"):
        otdd(Dataset(plain.assign(k="red"), **options), plain, label="label")


def test_a_target_can_have_its_own_embedding():
    estimator = otshift.PriorEstimator(A, embed=lambda rows: rows)
    moved = estimator.estimate(B[0] + 9, embed=lambda rows: rows - 9)
    assert moved.priors == pytest.approx(estimator.estimate(B[0]).priors)
