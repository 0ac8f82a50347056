"""`label_shift` on the probabilities of a logistic regression that was fitted to MNIST."""

from functools import partial

import pytest
from baselines import label_shift_with_pot
from sklearn.linear_model import LogisticRegression

from otshift import label_shift


@pytest.fixture(scope="module")
def predict(load):
    model = LogisticRegression(max_iter=1000).fit(*load("mnist_train", 20_000))
    return lambda name: model.predict_proba(load(name)[0].astype(float))


@pytest.mark.parametrize("other", ["usps_train", "kmnist_test"])
def test_probabilities(compare, predict, other):
    data = predict("mnist_test"), predict(other)
    value, exact = compare(partial(label_shift, *data), partial(label_shift_with_pot, *data))
    assert exact * (1 - 1e-9) <= value <= exact * (1 + 1e-3)


def test_probabilities_of_all_rows(compare, predict):
    compare(partial(label_shift, predict("mnist_train"), predict("fashion_train")), rounds=1)


def test_hard_labels_of_all_rows(compare, load):
    compare(partial(label_shift, load("mnist_train"), load("fashion_train")))
