"""`LDROT`."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.backends import cudnn

from otshift.arrays import Floats, Integers
from otshift.data.dataset import Dataset, notes_of
from otshift.data.features import normalised_weights
from otshift.data.labels import Classes, describe
from otshift.nn.ldrot import storage
from otshift.nn.ldrot.batches import BalancedBatches
from otshift.nn.ldrot.fitted import Fitted
from otshift.nn.ldrot.inputs import COMPONENTS, Inputs, Projection, Sample
from otshift.nn.ldrot.networks import LDROTNetwork
from otshift.nn.ldrot.objective import LDROTLoss
from otshift.nn.ldrot.priors import likeliest_priors, stated_priors
from otshift.nn.ldrot.schema import Schema
from otshift.nn.ldrot.training import Training
from otshift.options import checked_seed, choice, flag, number, positive
from otshift.runtime.devices import HOST, chosen_device, plain_precision
from otshift.runtime.progress import progress_bar
from otshift.runtime.randomness import own_randomness

LEAST_STEPS = 1000
LEAST_SHARE = 0.05  # This much of a batch is spread evenly, so that every class is learned.


class LDROT(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that learns from a labelled source, and adapts to a target without labels.

    It minimises the source's loss, the cost of moving the source's features and predictions onto
    the target's, and terms that keep its clusters whole. A weight of 0 switches a term off.

    Parameters
    ----------
    network : {"small", "large"} or torch module
        "small" is for vectors and "large" for images. A module is a generator of your own, from
        rows to features. It is copied, and gets the rows unscaled, as float32.
    width : int, optional
        The small network's 256 features, or the large one's 64 channels.
    components : int or None
        The small network takes this many principal components of the standardised columns, and the
        directions between the source's classes. None keeps all columns.
    target_priors : {"auto", "uniform", "source"}, array, dict or PriorEstimate
        The target's class shares, which its predictions are pulled towards. "auto" takes whichever
        fits best of equal shares, the source's and an estimate. "uniform" is the paper's choice.
    feature_weight, label_weight : float
        In the shifting loss, of the cosine distance of features and of the KL of predictions.
    temperature : float or None
        Of the similarity weights on the feature distance, from 0.05. None switches them off.
    reg : float
        The entropy in the shifting loss.
    ascent_steps : int
        The potential network's steps for each step of the classifier.
    entropy_weight : float
        Of the entropy of the target's predictions.
    vat_weight, vat_radius : float
        Of virtual adversarial training. The radius is relative to the spread of the rows.
    neighbour_weight : float
        Of the disagreement between each target row and its nearest neighbours.
    steps : int, optional
        By default 1,000, or enough for two passes through the larger domain if that is more.
    batch_size : int, optional
        The rows of each domain in a step. By default 128, or one for each class if that is more.
    learning_rate, weight_decay : float
        Of Adam, with decoupled decay. Lower both to fine-tune a trained module.
    averaging : float
        The decay of the Polyak average of the weights, which is the fitted model. 0 keeps the last.
    device : str, optional
        "cpu" or "cuda". By default, where the data is.
    random_state : int or numpy generator, optional
    progress : bool
        Whether a long fit shows a progress bar in a terminal or a notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    target_priors_ : ndarray of shape (classes,)
        The shares that were used.
    history_ : dict
        The value at each step of "total", "source" and whichever are on of "shift", "entropy",
        "vat" and "neighbour".
    notes_ : tuple of str
        What was left out in reading the data.
    n_features_in_ : int
    """

    def __init__(
        self,
        network: str | nn.Module = "small",
        *,
        width: int | None = None,
        components: int | None = COMPONENTS,
        target_priors: Any = "auto",
        feature_weight: float = 2,
        label_weight: float = 0.5,
        temperature: float | None = 0.5,
        reg: float = 0.1,
        ascent_steps: int = 5,
        entropy_weight: float = 0.2,
        vat_weight: float = 0.5,
        vat_radius: float = 0.1,
        neighbour_weight: float = 1.5,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.3,
        averaging: float = 0.99,
        device: Any = None,
        random_state: Any = None,
        progress: bool = True,
    ) -> None:
        self.network, self.width, self.components = network, width, components
        self.target_priors = target_priors
        self.feature_weight, self.label_weight = feature_weight, label_weight
        self.temperature, self.reg, self.ascent_steps = temperature, reg, ascent_steps
        self.entropy_weight, self.neighbour_weight = entropy_weight, neighbour_weight
        self.vat_weight, self.vat_radius = vat_weight, vat_radius
        self.steps, self.batch_size, self.averaging = steps, batch_size, averaging
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.device, self.random_state, self.progress = device, random_state, progress

    def fit(
        self, x_source: Any, y_source: Any = None, x_target: Any = None, **reading: Any
    ) -> Self:
        """Train on both domains.

        Parameters
        ----------
        x_source : array, tensor, or any container or path that `Dataset` takes
        y_source : labels, or None if `x_source` has them
        x_target : as `x_source`
            Any labels that it has are not read.
        **reading
            How all rows are read, now and later, such as `label` and `drop`. See `otshift.load`.
            For weights or the order of classes, pass a `Dataset`.
        """
        if x_target is None:
            raise ValueError("LDROT needs the target's rows: fit(x_source, y_source, x_target).")
        self._check_options()
        with progress_bar(flag("progress", self.progress)):
            schema, source, target = Schema.with_data(_pair(x_source, y_source), x_target, reading)
            source, classes = _with_present_classes(source)
            if np.count_nonzero(target.weights) < 2:
                raise ValueError("LDROT needs at least 2 target rows that carry weight.")
            device = chosen_device(self.device, source.device, target.device)
            seed = checked_seed(self.random_state) % 2**32
            shares: Any = np.bincount(_codes(source), source.weights)
            priors = stated_priors(self.target_priors, classes, shares)
            small = self.network == "small"
            sides = (source, target) if small or priors is None else ()
            samples = [Sample.of(side, seed) for side in sides]
            priors = likeliest_priors(samples[0], samples[1], seed) if priors is None else priors
            with _seeded(seed, device), torch.inference_mode(False), plain_precision():
                projection = None
                if small:
                    projection = Projection.of(samples[0], samples[1], self.components).to(device)
                del samples
                fitted, history = self._trained(source, target, projection, priors, device, seed)
        notes = notes_of([source, target], [source.name or "source", target.name or "target"])
        return self._keep(fitted, schema, classes, priors, history, notes)

    def predict_proba(self, x: Any, *, domain: str = "target", **reading: Any) -> Floats:
        """Return each row's probabilities, in the order of `classes_`.

        `x` is read as the training data was, but for `reading`. Pass `domain="source"` for rows
        like the source's, which has its own head and batch statistics.
        """
        dataset = self._read(x, False, reading)
        return self._fitted.probabilities(dataset, domain)

    def predict(self, x: Any, *, domain: str = "target", **reading: Any) -> np.ndarray:
        """Return each row's likeliest class. The arguments are those of `predict_proba`."""
        places = self.predict_proba(x, domain=domain, **reading).argmax(axis=1)
        return self.classes_[places]

    def transform(self, x: Any, *, domain: str = "target", **reading: Any) -> Floats:
        """Return each row's features. The arguments are those of `predict_proba`."""
        dataset = self._read(x, False, reading)
        return self._fitted.features(dataset, domain)

    def score(
        self, x: Any, y: Any = None, sample_weight: Any = None, *, domain: str = "target",
        **reading: Any,
    ) -> float:  # fmt: skip
        """Return the accuracy. `y` may be None if `x` has labels, which are matched by name."""
        dataset = self._read(_pair(x, y), True, reading)
        codes, known = _codes(dataset), {name: k for k, name in enumerate(self._classes)}
        places = np.array([known.get(name, -1) for name in dataset.classes])
        if places.max() < 0:
            raise ValueError(
                f"None of these labels ({describe(dataset.classes)}) is among the model's classes "
                f"({describe(self._classes)})."
            )
        weights = dataset.weights
        if sample_weight is not None:
            weights = normalised_weights(sample_weight, len(dataset))
        right = self._fitted.probabilities(dataset, domain).argmax(axis=1) == places[codes]
        return float(np.average(right, weights=weights))

    def save(self, path: Any) -> None:
        """Write the fitted model as one safetensors file, with no code in it."""
        check_is_fitted(self)
        facts = {"options": self._options, "classes": self._classes, "notes": self.notes_}
        arrays = {
            "priors": self.target_priors_,
            **{f"history.{k}": v for k, v in self.history_.items()},
        }
        tensors = self._fitted.state_dict() | {k: torch.tensor(v) for k, v in arrays.items()}
        storage.write(path, tensors, facts | self._schema.facts())

    @classmethod
    def load(
        cls, path: Any, *, network: nn.Module | None = None, embed: Any = None, device: Any = None
    ) -> Self:
        """Read a model that `save` wrote. Nothing in the file is run.

        Parameters
        ----------
        path : str or path
        network : torch module, optional
            If the generator was your own, one like it. A copy gets the saved weights.
        embed : function or torch module, optional
            If one embedded the rows in `fit`, the same.
        device : str, optional
            By default the CPU.
        """
        tensors, facts = storage.read(path)
        options, classes = facts["options"], facts["classes"]
        if options["network"] is None and not isinstance(network, nn.Module):
            raise ValueError("The model's generator was a module of yours. Pass one as network=.")
        if options["network"] is not None and network is not None:
            raise ValueError(f"network= is given, but the model has the {options['network']} one.")
        model = cls(**{**options, "network": options["network"] or network, "device": device})
        schema, priors = Schema.from_facts(facts, embed), tensors.pop("priors").numpy()
        names = [name for name in tensors if name.startswith("history.")]
        history = {name.removeprefix("history."): tensors.pop(name).numpy() for name in names}
        projection, shape = None, schema.layout.row_shape or (1,)
        if model.network == "small":
            projection = Projection(*(tensors[f"projection.{k}"] for k in Projection.PARTS))
            shape = (projection.width,)
        with _seeded(0, HOST):
            fitted = Fitted(model._network(torch.zeros(2, *shape), len(classes)), projection)
        try:
            fitted.load_state_dict(tensors)
        except RuntimeError as error:
            raise ValueError(f"The saved weights do not fit this network. {error}") from error
        fitted.to(chosen_device(device))
        return model._keep(fitted, schema, classes, priors, history, facts["notes"])

    def _check_options(self) -> None:
        """Refuse what is wrong before any data is read."""
        if not isinstance(self.network, nn.Module):
            choice("network, unless it is a torch module,", self.network, ("small", "large"))
        elif self.width is not None:
            raise ValueError("width would be ignored, since the network is your own.")
        if self.network != "small" and self.components not in (COMPONENTS, None):
            raise ValueError("components would be ignored: only the small network has them.")
        for name in ("width", "components", "steps", "batch_size"):
            positive(name, getattr(self, name))
        number("batch_size", self.batch_size or 2, least=2)
        number("learning_rate", self.learning_rate, least=0)
        number("weight_decay", self.weight_decay, least=0)
        number("averaging", self.averaging, least=0, below=1)
        self._objective(LDROTNetwork(nn.Identity(), nn.Identity(), nn.Identity()))

    def _trained(
        self, source: Dataset, target: Dataset, projection: Projection | None, priors: Floats,
        device: str, seed: int,
    ) -> tuple[Fitted, dict[str, Floats]]:  # fmt: skip
        y, classes = _codes(source), len(priors)
        inputs = Inputs(source, projection, device), Inputs(target, projection, device)
        network = self._network(inputs[0][:2], classes)

        size, random = self.batch_size or max(128, classes), np.random.default_rng(seed)
        shares = (1 - LEAST_SHARE) * priors + LEAST_SHARE / classes
        batches = BalancedBatches(
            y, size, shares=shares, weights=source.weights, random_state=random
        )
        training = Training(
            self._objective(network), inputs[0], torch.tensor(y), batches, inputs[1],
            target.weights, random,
        )  # fmt: skip
        steps = self.steps or max(LEAST_STEPS, 2 * max(len(source), len(target)) // size)
        history = training.run(steps, self.learning_rate, self.averaging, self.weight_decay)
        fitted = Fitted(network, projection)
        training.set_batch_statistics(fitted.source, fitted.target)
        return fitted, history

    def _network(self, rows: Tensor, classes: int) -> LDROTNetwork:
        width = {} if self.width is None else {"width": int(self.width)}
        if isinstance(self.network, nn.Module):
            generator = copy.deepcopy(self.network).to(rows.device, torch.float32)
            network = LDROTNetwork.around(generator, rows.float(), classes)
        elif self.network == "small":
            network = LDROTNetwork.small(rows.shape[1], classes, **width)
        else:
            network = LDROTNetwork.large(rows.shape[1:], classes, **width)
        return network.to(rows.device, torch.float32)

    def _objective(self, network: LDROTNetwork) -> LDROTLoss:
        names = list(inspect.signature(LDROTLoss).parameters)[1:]
        return LDROTLoss(network, **{name: getattr(self, name) for name in names})

    def _keep(
        self, fitted: Fitted, schema: Schema, classes: Classes, priors: Floats,
        history: dict[str, Floats], notes: tuple[str, ...],
    ) -> Self:  # fmt: skip
        self._fitted, self._schema, self._classes = fitted, schema, classes
        self.classes_, self.n_features_in_ = _as_array(classes), schema.layout.width
        self.target_priors_, self.history_, self.notes_ = priors, history, notes
        self._options = options = self.get_params(deep=False)  # To save, as they are now.
        if isinstance(self.network, nn.Module):
            options["network"] = None
        if not isinstance(self.target_priors, str):
            options["target_priors"] = priors.tolist()
        if not isinstance(self.random_state, int | np.integer):
            options["random_state"] = None
        del options["device"]
        return self

    def _read(self, data: Any, labelled: bool, reading: dict[str, Any]) -> Dataset:
        check_is_fitted(self)
        return self._schema.read(data, labelled, reading)


def _pair(x: Any, y: Any) -> Any:
    if isinstance(x, Dataset) and y is not None:
        raise ValueError("A Dataset brings its own labels. Give them to it, and None here.")
    if isinstance(y, str) and "." not in y:
        raise ValueError(f"To take the labels from a column, pass None here and label={y!r}.")
    return x if y is None else (x, y)


def _codes(dataset: Dataset) -> Integers:
    if dataset.y is None or dataset.has_probabilities:
        raise ValueError(
            f"Dataset {dataset.name!r} needs a class for each row"
            + (", not probabilities." if dataset.has_probabilities else ". Pass them, or label=.")
        )
    return dataset.y


def _with_present_classes(source: Dataset) -> tuple[Dataset, Classes]:
    """Number the classes that carry weight from 0."""
    present = np.bincount(_codes(source), source.weights) > 0
    classes = tuple(name for name, kept in zip(source.classes, present, strict=False) if kept)
    if len(classes) < 2:
        raise ValueError(f"LDROT needs at least 2 classes, but the source has {describe(classes)}.")
    renumbered = source.with_labels((present.cumsum() - 1).clip(min=0)[source.y], "")
    renumbered.notes = source.notes
    return renumbered, classes


def _as_array(classes: Classes) -> np.ndarray:
    kinds = set(map(type, classes))
    plain = len(kinds) == 1 and kinds <= {bool, int, float}
    return np.array(classes) if plain else np.fromiter(classes, object, len(classes))


@contextmanager
def _seeded(seed: int, device: str) -> Iterator[None]:
    """Dropout draws from torch's global generators, which are put back afterwards."""
    gpus = [] if device == HOST else [torch.device(device)]
    with own_randomness(seed), torch.random.fork_rng(gpus), ExitStack() as stack:
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
            stack.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
            cudnn.deterministic = True
        yield
