"""LDROT as its users call it."""

import datetime
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import NotFittedError
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import otshift
from otshift.nn.ldrot import storage, training

quick = partial(otshift.LDROT, steps=8, batch_size=24, target_priors="uniform")
OFF = dict.fromkeys(
    ["feature_weight", "label_weight", "entropy_weight", "vat_weight", "neighbour_weight"], 0
)
NAMES = np.array(["ant", "bee", "cat"])


def blobs(counts=(40, 40, 40), seed=0):
    x, y = make_blobs(counts, centers=[[0, 0], [4, 0], [8, 0]], cluster_std=0.7, random_state=seed)
    return x.astype(np.float32), y


(X, Y), (U, V) = blobs(), blobs(seed=1)
U += 3


def frame(x, y=None):
    table = pd.DataFrame(x, columns=["mass", "size"])
    return table if y is None else table.assign(kind=NAMES[y])


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y, U)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_it_adapts_to_a_target_that_has_moved(device):
    model = otshift.LDROT(steps=300, width=128, device=device).fit(X, Y, U)
    assert model.score(U, V) > 0.95
    assert model.score(X, Y, domain="source") > 0.95
    assert model.score(U, V, domain="source") < 0.8
    assert model.transform(U).shape == (len(U), 128)
    assert model.history_["source"][-1] < model.history_["source"][0]


def test_the_terms_help_where_batch_statistics_cannot():
    x, y = load_digits(return_X_y=True)
    blurred = x[900:] + np.roll(x[900:], 1, axis=1) + np.roll(x[900:], 2, axis=1)
    scores = [
        quick(steps=300, batch_size=100, width=64, **options)
        .fit(x[:900], y[:900], blurred)
        .score(blurred, y[900:])
        for options in ({}, OFF)
    ]
    assert scores[0] > scores[1] + 0.05


def test_an_uneven_target_is_not_forced_to_be_even():
    x, y = blobs((150, 15, 5), seed=2)
    model = otshift.LDROT(steps=300, width=128).fit(X, Y, x)
    assert model.target_priors_ == pytest.approx(np.bincount(y) / len(y), abs=0.05)
    assert (
        model.score(x, y) > 0.9 > model.set_params(target_priors="uniform").fit(X, Y, x).score(x, y)
    )


@pytest.mark.parametrize(
    "priors", [[3, 0, 1], {"cat": 0.25, "ant": 0.75}, pd.Series({"cat": 1, "ant": 3})]
)
def test_stated_priors(priors):
    fitted = quick(target_priors=priors).fit(X, NAMES[Y], U)
    assert fitted.target_priors_ == pytest.approx([0.75, 0, 0.25])


def test_an_estimate_serves_as_priors():
    estimate = otshift.estimate_priors((X, Y), X[Y > 0])
    fitted = quick(target_priors=estimate).fit(X, Y, X[Y > 0])
    assert fitted.target_priors_ == pytest.approx(estimate.priors)


@pytest.mark.parametrize(
    ("options", "absent"),
    [
        ({}, []),
        ({"feature_weight": 0, "label_weight": 0}, ["shift"]),
        ({"entropy_weight": 0}, ["entropy"]),
        ({"vat_weight": 0}, ["vat"]),
        ({"neighbour_weight": 0}, ["neighbour"]),
        ({"temperature": None}, []),
        ({"label_weight": 0}, []),
        ({"averaging": 0}, []),
    ],
)
def test_each_switch_changes_the_model(model, options, absent):
    other = quick(**options).fit(X, Y, U)
    assert {*other.history_, *absent} == {"total", "source", "shift", "entropy", "vat", "neighbour"}
    assert not set(absent) & set(other.history_)
    assert all(len(values) == 8 for values in other.history_.values())
    assert np.array_equal(other.predict_proba(U), model.predict_proba(U)) == (not options)


def test_it_is_an_estimator(model):
    twin = clone(model)
    assert is_classifier(twin)
    assert twin.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        twin.predict(U)
    twin.set_params(random_state=1).fit(X, Y, U)
    assert not np.allclose(twin.predict_proba(U), model.predict_proba(U))
    assert (pickle.loads(pickle.dumps(model)).predict_proba(U) == model.predict_proba(U)).all()
    assert model.score(U, V, V == 1) == pytest.approx(np.mean(model.predict(U)[V == 1] == 1))


def test_a_prediction_does_not_depend_on_the_other_rows(model):
    assert model.predict_proba(U[3:4]) == pytest.approx(model.predict_proba(U)[3:4], abs=1e-6)


def test_it_repeats_in_any_mode_and_thread_and_leaves_no_trace(model):
    state, x = torch.get_rng_state(), X.copy()

    def fitted(mode):
        with mode:
            return quick().fit(x, Y, U).predict_proba(U)

    modes = torch.no_grad(), torch.inference_mode(), torch.autocast("cpu")
    with ThreadPoolExecutor(3) as pool:
        assert all((result == model.predict_proba(U)).all() for result in pool.map(fitted, modes))
    assert torch.get_rng_state().equal(state)
    assert (x == X).all()


def loader(*parts):
    return DataLoader(TensorDataset(*map(torch.tensor, parts)), batch_size=32)


@pytest.mark.parametrize(
    "way",
    [
        lambda: (torch.tensor(X), torch.tensor(Y), torch.tensor(U), {}),
        lambda: (sparse.csr_array(X), list(Y), sparse.csr_array(U), {}),
        lambda: (otshift.Dataset(X, Y), None, otshift.Dataset(U, V), {}),
        lambda: (loader(X, Y), None, loader(U, V[::-1].copy()), {}),
        lambda: (frame(X), NAMES[Y], frame(U)[["size", "mass"]], {}),
        lambda: (frame(X, Y), None, frame(U), {"label": "kind"}),
        lambda: (frame(X, Y), None, frame(U, V), {"label": "kind"}),
    ],
)
def test_every_container_gives_the_same_model(model, way):
    source, labels, target, reading = way()
    other = quick().fit(source, labels, target, **reading)
    assert other.predict_proba(target) == pytest.approx(model.predict_proba(U), abs=1e-6)


def test_the_units_of_a_column_do_not_matter(model):
    x, u = (rows.astype(float) * [1e-9, 1e6] + [0, 1e12] for rows in (X, U))
    assert quick().fit(x, Y, u).predict_proba(u) == pytest.approx(model.predict_proba(U), abs=1e-3)


def test_rows_of_no_weight_are_absent():
    weights = np.r_[np.ones(len(X)), 0]
    source = otshift.Dataset(np.r_[X, [[1e9, 1e9]]], np.r_[Y + 1, 0], weights=weights)
    fitted = quick(steps=60).fit(
        source, None, otshift.Dataset(np.r_[U, [[1e9, 0]]], weights=weights)
    )
    assert fitted.classes_.tolist() == [1, 2, 3]
    assert fitted.score(U, V + 1) > 0.9


def test_a_large_target_goes_through_in_pools(monkeypatch):
    monkeypatch.setattr(training, "POOL_ROWS", 50)
    assert quick(steps=60).fit(X, Y, U).score(U, V) > 0.9


def test_wide_rows_keep_the_direction_between_the_classes():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 2)) @ random.normal(size=(2, 40)), np.arange(600) % 2
    x[:, 7] = y + 0.1 * random.normal(size=600)
    fitted = quick(components=2, steps=100).fit(x[:300], y[:300], x[300:])
    assert fitted.score(x[300:], y[300:]) > 0.9


def test_files_are_read_alike_before_and_after_saving(tmp_path):
    source = frame(X, Y).assign(site=["north", "south"] * 60, id=range(120))
    target = frame(U, V).assign(site=["south", "west"] * 60, id=range(120))
    source.to_csv(tmp_path / "a.csv")
    target.iloc[:, ::-1].to_csv(tmp_path / "b.csv")
    reading = {"label": "kind", "one_hot": ["site"], "drop": ["id"], "drop_incomplete": True}
    fitted = quick().fit(tmp_path / "a.csv", None, tmp_path / "b.csv", **reading)
    fitted.save(tmp_path / "model")
    loaded, expected = otshift.LDROT.load(tmp_path / "model"), fitted.predict(tmp_path / "b.csv")
    assert (loaded.predict(target.drop(columns=["kind", "id"])[::2]) == expected[::2]).all()
    assert loaded.score(target) == pytest.approx(np.mean(expected == NAMES[V]))
    assert loaded.notes_ == fitted.notes_ != ()
    with pytest.raises(ValueError, match="row 0"):
        loaded.predict(target.assign(mass=target.mass.shift()))


@pytest.mark.parametrize("kind", ["small", "large", "own"])
def test_saving_keeps_the_whole_model(kind, tmp_path):
    x, y = load_digits(return_X_y=True)
    x, y = x[:200].reshape(-1, 8, 8), [("digit", int(k) % 3) for k in y[:100]]
    own = nn.Sequential(nn.Flatten(), nn.Linear(64, 6), nn.BatchNorm1d(6), nn.Dropout())
    before, given = own[1].weight.clone(), {"network": own} if kind == "own" else {}
    options = given or {
        "network": kind,
        "width": np.int64(4),
        "components": 256 - 250 * (kind == "small"),
    }
    fitted = quick(**options).fit(x[:100], y, x[100:])
    fitted.save(tmp_path / "model")
    loaded = otshift.LDROT.load(tmp_path / "model", **given)
    for domain in ("source", "target"):
        assert (
            loaded.predict_proba(x, domain=domain) == fitted.predict_proba(x, domain=domain)
        ).all()
    assert loaded.predict(x).tolist() == fitted.predict(x).tolist()
    assert loaded.get_params() == fitted.get_params()
    assert all((loaded.history_[k] == values).all() for k, values in fitted.history_.items())
    assert own[1].weight.equal(before)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_code_is_not_saved_but_asked_for(tmp_path):
    fitted = quick(nn.Linear(2, 3)).fit(X, Y, U, embed=np.square)
    fitted.save(tmp_path / "model")
    with pytest.raises(ValueError, match="network="):
        otshift.LDROT.load(tmp_path / "model", embed=np.square)
    with pytest.raises(ValueError, match="embed="):
        otshift.LDROT.load(tmp_path / "model", network=nn.Linear(2, 3))
    with pytest.raises(ValueError, match="do not fit"):
        otshift.LDROT.load(tmp_path / "model", network=nn.Linear(2, 4), embed=np.square)
    loaded = otshift.LDROT.load(tmp_path / "model", network=nn.Linear(2, 3), embed=np.square)
    assert (loaded.transform(U) == fitted.transform(U)).all()


def test_a_failed_save_leaves_the_old_file(model, tmp_path):
    model.save(tmp_path / "model")
    days = [datetime.date(2020, 1, 1 + k) for k in Y]
    with pytest.raises(ValueError, match="classes"):
        quick().fit(X, days, U).save(tmp_path / "model")
    assert (otshift.LDROT.load(tmp_path / "model").predict(U) == model.predict(U)).all()


def test_other_files_are_refused(model, tmp_path, monkeypatch):
    path = tmp_path / "model"
    model.save(path)
    whole = path.read_bytes()
    for content in (whole[:-9], b"", pickle.dumps(model), safetensors.torch.save({})):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole file"):
            otshift.LDROT.load(path)
    with monkeypatch.context() as later:
        later.setattr(storage, "VERSION", 99)
        model.save(path)
    with pytest.raises(ValueError, match="Upgrade"):
        otshift.LDROT.load(path)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (X, Y, None), "target's rows"),
        ({}, (X, None, U), "labels|a class for each row"),
        ({}, (X, np.eye(3)[Y], U), "not probabilities"),
        ({}, (X, 0 * Y, U), "2 classes"),
        ({}, (X, Y, U[:1]), "2 target rows"),
        ({}, (X, Y, U[:, :1]), "same features"),
        ({"network": "large"}, (X, Y, U), "takes images"),
        ({"network": "huge"}, (X, Y, U), "'small', 'large'"),
        ({"network": nn.Identity(), "width": 3}, (X, Y, U), "ignored"),
        ({"network": nn.LSTM(2, 2)}, (X, Y, U), "must return a tensor"),
        ({"steps": 0}, (X, Y, U), "steps"),
        ({"vat_weight": -1}, (X, Y, U), "vat_weight"),
        ({"target_priors": [1, 1]}, (X, Y, U), "each of the 3 classes"),
        ({"target_priors": {"dog": 1}}, (X, Y, U), "dog"),
        ({"device": "tpu"}, (X, Y, U), "device"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(*data)


def test_labels_of_another_kind_do_not_score_zero_in_silence(model):
    with pytest.raises(ValueError, match="None of these labels"):
        model.score(U, V.astype(str))


def test_rounding_in_a_column_that_only_tells_the_domains_apart():
    x, u = np.c_[X, np.full(len(X), 0.3)], np.c_[U, np.full(len(U), 0.5)]
    x[0, 2] = 0.1 + 0.2
    assert quick(steps=60).fit(x, Y, u).score(u, V) > 0.9


def test_the_names_of_the_target_count_if_the_source_has_none(model):
    fitted = quick().fit(X, Y, frame(U))
    assert (fitted.predict(frame(U)[["size", "mass"]]) == model.predict(U)).all()


def test_a_row_that_overflows_gets_no_class(model):
    with pytest.raises(ValueError, match="Row 1"):
        model.predict([[0, 0], [1e60, 0]])


def test_a_frozen_module_stays_as_it_is():
    frozen = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout()).requires_grad_(False)
    features = quick(frozen.eval()).fit(X, Y, U).transform(U)
    assert features == pytest.approx(frozen(torch.tensor(U)).numpy())


def test_a_module_may_be_lazy_or_work_in_place():
    own, x = nn.Sequential(nn.ReLU(inplace=True), nn.LazyLinear(4)), X.copy()
    assert quick(own).fit(x, Y, U).transform(x).shape == (len(X), 4)
    assert (x == X).all()


def test_the_file_has_the_options_of_the_fit(tmp_path):
    fitted = quick().fit(X, [(k, "a") for k in Y], U).set_params(width=8)
    fitted.save(tmp_path / "model")
    assert otshift.LDROT.load(tmp_path / "model").width is None


def test_the_loss_alone_has_the_same_defaults():
    parameters = list(inspect.signature(otshift.nn.LDROTLoss).parameters.values())[1:]
    assert {p.name: p.default for p in parameters}.items() <= otshift.LDROT().get_params().items()


def test_a_file_of_version_1_opens():
    """It holds `quick(width=32, steps=400).fit(frame(X, Y), None, frame(U), label="kind")`."""
    loaded = otshift.LDROT.load(Path(__file__).with_name("ldrot-v1.safetensors"))
    assert loaded.score(frame(U, V).iloc[:, ::-1]) > 0.9
    assert loaded.score(frame(X, Y), domain="source") > 0.9
    assert (loaded.width, len(loaded.history_["shift"])) == (32, 400)
