"""Discriminative experts over all sensors: small networks, extremely randomised trees, and a detector of dead trees."""

import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import linalg
from scipy.special import expit, log_softmax

from crownmap.classify.classifier import part, under
from crownmap.classify.default.hierarchy import Discriminant
from crownmap.classify.samples import Samples

Arrays = dict[str, np.ndarray]
SENSORS = ("hsi", "rgb", "chm")
_SPECTRAL_INPUTS = 60  # later axes hold mostly noise
_TREES_AN_INPUT = 8  # a small set gets fewer axes, or they fit its noise
_FOREST_AXES = 16  # the discriminant's first: random splits are wasted on weak ones
_BROAD_BANDS = 12  # wide enough to be the same on any flight
_WILDEST = 6  # standard deviations: a network extrapolates badly beyond
_NETWORK = {"hidden_layer_sizes": 128, "alpha": 0.8, "learning_rate_init": 0.004}  # heavily penalised, for few trees
_TREES_SHOWN, _PASSES = 40_000, (10, 100)  # small sets need more passes for the same number of steps
_FOREST_TREES = 60  # for each network and one more, so that inner folds are cheap
_MOST_LEAVES = 2000  # about, which bounds the model file
_SPLIT_FEATURES = 0.3
_LEAST_OPINION = 2e-3  # so that neither expert has a veto
_MIN_DEAD_TREES = 5
_MORTALITY_C = 0.5  # scikit-learn's inverse penalty


def sensor_codes(samples: Samples) -> np.ndarray:
    """For each tree a number from 0 to 7, whose bits say which of `SENSORS` it has."""
    return np.array([1, 2, 4]) @ [samples.has(sensor) for sensor in SENSORS]


def with_sensors_hidden(samples: Samples) -> Iterator[Samples]:
    """The trees under every subset of the sensors that they have, the full set first."""
    present = [sensor for sensor in SENSORS if samples.has(sensor).any()]
    for hide in list(product((False, True), repeat=len(present)))[:-1]:
        yield samples.without(*(sensor for sensor, hidden in zip(present, hide) if hidden))


def _standardiser(values: np.ndarray) -> np.ndarray:
    known = values[np.isfinite(values).all(axis=1)]
    if not len(known):
        return np.full((2, values.shape[1]), np.nan)  # so this sensor reads as missing ever after
    return np.array([known.mean(axis=0), known.std(axis=0) + 1e-6])


def fit_inputs(samples: Samples, among_pixels: np.ndarray | None) -> Arrays:
    """Scalings of the features. Spectra are reduced to the axes on which trees differ most, relative to pixels."""
    spectra = samples.features["spectrum"]
    bands = spectra.shape[1]
    axes = np.eye(bands)[:, :1]
    if among_pixels is not None:
        known = spectra[samples.has("hsi")]
        noise = among_pixels + np.diag(1e-4 * np.diag(among_pixels) + 1e-7)
        keep = min(_SPECTRAL_INPUTS, max(len(known) // _TREES_AN_INPUT, 2))
        axes = linalg.eigh(np.cov(known.T, bias=True), noise)[1][:, ::-1][:, :keep]
    broad = np.eye(min(_BROAD_BANDS, bands))[np.arange(bands) * min(_BROAD_BANDS, bands) // bands]
    arrays = {"axes": axes, "broad": broad / broad.sum(axis=0)}
    for name, values in _raw_inputs(samples, arrays).items():
        arrays[f"scale_{name}"] = _standardiser(values)
    return arrays


def _raw_inputs(samples: Samples, arrays: Arrays) -> Arrays:
    spectra = samples.features["spectrum"]
    broad = spectra @ arrays["broad"]
    shape = np.column_stack([broad.mean(axis=1), broad - broad.mean(axis=1, keepdims=True)])
    others = {name: samples.features[name] for name in ("colour", "structure")}
    return {"fine": spectra @ arrays["axes"], "broad": shape, **others}


def _inputs(samples: Samples, arrays: Arrays, spectral: str) -> np.ndarray:
    """Standardised features, 0 where a sensor is missing, and a flag for each missing one."""
    raw = _raw_inputs(samples, arrays)
    blocks = [
        (raw[name] - arrays[f"scale_{name}"][0]) / arrays[f"scale_{name}"][1]
        for name in (spectral, "colour", "structure")
    ]
    missing = np.column_stack([np.isnan(block).any(axis=1) for block in blocks])
    scaled = [np.where(gone[:, None], 0, block).clip(-_WILDEST, _WILDEST) for block, gone in zip(blocks, missing.T)]
    return np.hstack([scaled[0], scaled[1] / 2, scaled[2] / 2, missing])


def _augmented(samples: Samples, arrays: Arrays, spectral: str, random: np.random.Generator) -> np.ndarray:
    """Each tree twice: with all its sensors, then with a random subset of them."""
    variants = np.stack([_inputs(variant, arrays, spectral) for variant in with_sensors_hidden(samples)])
    subset = random.integers(min(len(variants) - 1, 1), len(variants), len(samples))
    return np.vstack([variants[0], variants[subset, np.arange(len(samples))]])


def fit_networks(samples: Samples, target: np.ndarray, classes: int, inputs: Arrays, count: int, seed: int) -> Arrays:
    """`count` one-layer networks, laid side by side as one whose logits are their mean."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    random = np.random.default_rng(seed)
    seen = np.unique(target)
    passes = int(np.clip(_TREES_SHOWN / len(target), *_PASSES))
    members = []
    for member in range(count):
        network = MLPClassifier(**_NETWORK, max_iter=passes, random_state=seed + member)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            network.fit(_augmented(samples, inputs, "fine", random).astype(np.float32), np.tile(target, 2))
        members.append(network)
    weights, bias = np.zeros((len(members[0].coefs_[1]) * count, classes)), np.full(classes, -20.0)
    bias[seen] = 0
    if len(seen) > 1:
        outputs = seen if len(seen) > 2 else seen[1:]  # two classes share one logit
        weights[:, outputs] = np.vstack([network.coefs_[1] for network in members]) / count
        bias[outputs] = np.mean([network.intercepts_[1] for network in members], axis=0)
    hidden = np.hstack([network.coefs_[0] for network in members])
    hidden_bias = np.concatenate([network.intercepts_[0] for network in members])
    return {"hidden": hidden, "hidden_bias": hidden_bias, "weights": weights.astype(np.float32), "bias": bias}


def _forest_inputs(samples: Samples, inputs: Arrays, axes: np.ndarray) -> np.ndarray:
    others = _inputs(samples, inputs, "broad")[:, inputs["broad"].shape[1] + 1 : -3]
    return np.hstack([np.nan_to_num(samples.features["spectrum"] @ axes), others])


def fit_experts(
    samples: Samples,
    target: np.ndarray,
    classes: int,
    discriminant: Discriminant | None,
    among_pixels: np.ndarray | None,
    *,
    networks: int,
    seed: int,
) -> Arrays:
    """The networks and the forest."""
    from sklearn.ensemble import ExtraTreesClassifier

    from crownmap.classify.forest import export_forest

    inputs = fit_inputs(samples, among_pixels)
    axes = discriminant.axes[:, :_FOREST_AXES] if discriminant else np.zeros((len(inputs["axes"]), 1))
    leaf = max(len(target) // _MOST_LEAVES, 2)
    forest = ExtraTreesClassifier(_FOREST_TREES * (networks + 1), min_samples_leaf=leaf, max_features=_SPLIT_FEATURES)
    forest.set_params(random_state=seed).fit(_forest_inputs(samples, inputs, axes), target)
    return {
        **under("inputs", inputs),
        **under("network", fit_networks(samples, target, classes, inputs, networks, seed)),
        **under("forest", {"axes": axes, **export_forest(forest, classes)}),
    }


def opinions(samples: Samples, arrays: Arrays) -> list[np.ndarray]:
    """The log probabilities of the networks and of the forest."""
    from crownmap.classify.forest import sum_trees

    inputs, network, forest = (part(arrays, name) for name in ("inputs", "network", "forest"))
    hidden = np.maximum(_inputs(samples, inputs, "fine") @ network["hidden"] + network["hidden_bias"], 0)
    by_network = np.exp(log_softmax(hidden @ network["weights"] + network["bias"], axis=1))
    by_forest = sum_trees(forest, _forest_inputs(samples, inputs, forest["axes"]), by_network.shape[1])
    return [np.log(by_network + _LEAST_OPINION), np.log(by_forest + _LEAST_OPINION)]


def fit_mortality(samples: Samples, inputs: Arrays, seed: int) -> Arrays:
    """A logistic regression for being dead, on broad features that carry over between flights."""
    from sklearn.linear_model import LogisticRegression

    known = samples[samples.table["dead"].notna().to_numpy()]
    dead = known.table["dead"].to_numpy(float)
    if min(dead.sum(), (1 - dead).sum()) < _MIN_DEAD_TREES:
        return {}
    rows = _augmented(known, inputs, "broad", np.random.default_rng(seed))
    regression = LogisticRegression(C=_MORTALITY_C, max_iter=500).fit(rows, np.tile(dead, 2))
    return {"weights": np.append(regression.coef_, regression.intercept_)}


def dead_probability(samples: Samples, arrays: Arrays) -> np.ndarray:
    """Each tree's probability of being dead; NaN if the model was trained without enough dead trees."""
    if "mortality.weights" not in arrays:
        return np.full(len(samples), np.nan)
    weights = arrays["mortality.weights"]
    return expit(_inputs(samples, part(arrays, "inputs"), "broad") @ weights[:-1] + weights[-1])
