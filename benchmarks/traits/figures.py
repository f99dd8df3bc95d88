"""Calibration, and scores with intervals, from the scores of held-out sites."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from crownmap.classify.traits.model import log_ratios
from traits.fitting import even_chances

RESAMPLES = 1000
MIXED_SITE_TREES = 10  # of each leaf type


def site_log_odds(table):
    """Of conifer at each crown's site: what a good flora would say before the crown is looked at."""
    sites = table.groupby("site")["conifer"]
    return logit((sites.transform("sum") + 1) / (sites.transform("size") + 2)).to_numpy()


def cross_entropy(table, log_odds):
    """With a site counting as the square root of its crowns."""
    losses = np.logaddexp(0, np.where(table["conifer"], -log_odds, log_odds))
    return np.average(losses, weights=table.groupby("site")["conifer"].transform("size") ** -0.5)


def evidence_slope(table, scores):
    """What a score is worth on top of the site's own shares, so that the look of a site is not counted twice."""
    prior = site_log_odds(table)
    return float(
        minimize_scalar(lambda slope: cross_entropy(table, prior + log_ratios(scores, slope)), bounds=(0, 1)).x
    )


def unaided_gain(table, scores):
    """How much more a score is worth where both leaf types are equally likely beforehand."""
    signed, weights = np.where(table["conifer"], -scores, scores), even_chances(table, "conifer")
    best = minimize_scalar(lambda slope: weights @ np.logaddexp(0, log_ratios(signed, slope)), bounds=(0, 1))
    return float(best.x) / evidence_slope(table, scores)


def shared_weight(table, first, second):
    """Two like pieces of evidence with correlation r within each class are together worth 2 / (1 + r) of one."""
    scores = pd.DataFrame({"first": first, "second": second})
    within = scores - scores.groupby(table["conifer"].to_numpy()).transform("mean")
    return float(1 / (1 + max(within.corr().iloc[0, 1], 0)))


def dead_line(table, scores):
    """The slope and offset that make scores into log odds."""
    line = LogisticRegression().fit(scores[:, None], table["dead"])
    return float(line.coef_[0, 0]), float(line.intercept_[0])


def balanced_accuracy(true_no, false_yes, false_no, true_yes):
    return (true_no / (true_no + false_yes) + true_yes / (true_yes + false_no)) / 2


def f1(true_no, false_yes, false_no, true_yes):
    return 2 * true_yes / (2 * true_yes + false_yes + false_no)


def precision(true_no, false_yes, false_no, true_yes):
    return true_yes / (true_yes + false_yes)


def recall(true_no, false_yes, false_no, true_yes):
    return true_yes / (true_yes + false_no)


def false_alarms(true_no, false_yes, false_no, true_yes):
    return false_yes / (true_no + false_yes)


def with_interval(measure, truth, called, groups):
    """A measure of the confusion counts, with a 95% interval from resampling whole groups."""
    codes, names = pd.factorize(groups)
    counts = np.zeros((len(names), 4))
    np.add.at(counts, (codes, 2 * np.asarray(truth, int) + np.asarray(called, int)), 1)
    resampled = counts[np.random.default_rng(0).integers(len(names), size=(RESAMPLES, len(names)))].sum(axis=1)
    with np.errstate(invalid="ignore"):
        low, high = np.nanquantile(measure(*resampled.T), [0.025, 0.975])
    return f"{measure(*counts.sum(axis=0)):.3f} ({low:.3f} to {high:.3f}), n = {len(codes)}"


def within_sites(table, scores):
    """At each site with both leaf types, where knowing the site is no help."""
    rows = {
        site: {
            "conifers": own["conifer"].sum(),
            "broadleaves": (1 - own["conifer"]).sum(),
            "balanced accuracy": ((own["score"] > 0) == own["conifer"]).groupby(own["conifer"]).mean().mean(),
            "AUC": roc_auc_score(own["conifer"], own["score"]),
        }
        for site, own in table.assign(score=scores).groupby("site")
        if MIXED_SITE_TREES <= own["conifer"].sum() <= len(own) - MIXED_SITE_TREES
    }
    sites = pd.DataFrame(rows).T
    return pd.concat([sites, sites.mean().to_frame("mean").T]).round(2)
