"""A multinomial regression on top of a map's own log odds, from labels that are no sample of the forest.

People label the trees that the map got wrong, or doubted. Choosing by doubt does not bias a regression. Choosing by
error does, so the odds that a tree was labelled if its map was right are a parameter, fitted with the rest and then
dropped: where every label contradicts the map, that alone teaches nothing.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_IF_RIGHT = -0.5, 2.0  # the prior mean and spread of those log odds
_SHARE_SPREAD = 0.45  # in log odds: how far labels may move a class's share at a new site
_NEW_SHARE_SPREAD = 1.8  # and that of a class that the map did not have
_ANCHOR_TREES = 10  # the map's shares of the canopy hold as firmly as this many labels
_ANCHOR_CROWNS = 300  # of the canopy, enough to measure them on


def fit_regression(
    coordinates: np.ndarray,
    prior: np.ndarray,
    mapped: np.ndarray,
    target: np.ndarray,
    novelty: np.ndarray,
    new: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(coordinate, class) weights and each class's offset, to be added to the logarithms of `prior`.

    Rows are crowns, the labelled ones first, and `mapped` is the class that the labeller saw. `novelty` is 1 for a
    class never seen on this flight, and less for one that is well known. `new` marks those that the map did not have.
    """
    labelled, classes = len(target), prior.shape[1]
    # The weights lie in the span of the labelled crowns, which is small.
    basis = np.linalg.svd(coordinates[:labelled], full_matrices=False)[2].T
    inputs = np.column_stack([coordinates @ basis, np.ones(len(coordinates))])
    spreads = np.vstack(
        [np.tile(np.sqrt(novelty), (basis.shape[1], 1)), np.where(new, _NEW_SHARE_SPREAD, _SHARE_SPREAD * novelty**0.5)]
    )
    logs, truth, shown = np.log(prior), np.eye(classes)[target], np.eye(classes)[mapped[:labelled]]
    canopy = np.unique(np.linspace(0, len(inputs) - 1, _ANCHOR_CROWNS).astype(int))
    shares = prior[canopy].mean(axis=0)

    def cost(scores: np.ndarray) -> tuple[float, np.ndarray]:
        weights, if_right = scores[:-1].reshape(spreads.shape) * spreads, _IF_RIGHT[0] + _IF_RIGHT[1] * scores[-1]
        fitted = log_softmax(logs[:labelled] + inputs[:labelled] @ weights + if_right * shown, axis=1)
        errors, now = np.exp(fitted) - truth, softmax(logs[canopy] + inputs[canopy] @ weights, axis=1)
        pull = -_ANCHOR_TREES * shares / now.sum(axis=0)
        slope = inputs[:labelled].T @ errors + inputs[canopy].T @ (now * (pull - (now @ pull)[:, None]))
        loss = scores @ scores / 2 - (fitted * truth).sum() - _ANCHOR_TREES * shares @ np.log(now.mean(axis=0))
        return loss, scores + np.append(slope * spreads, (errors * shown).sum() * _IF_RIGHT[1])

    best = minimize(cost, np.zeros(spreads.size + 1), jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
    weights = best[:-1].reshape(spreads.shape) * spreads
    return basis @ weights[:-1], weights[-1]
