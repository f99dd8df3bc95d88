"""Fitting the step from crowns to stands, its errors at sites left out, and the priors of the area-based estimate."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import stdtrit

from crownmap.inventory.allometry import Z_90
from crownmap.inventory.area_based import Prior
from crownmap.inventory.hidden import FITTED_FROM_CM, HiddenStems
from crownmap.inventory.totals import Stems
from recipes.stands.plots import MEASURED, PLOT_HA, in_the_field, measured

SCORED_PLOTS = 5  # a site with fewer says more of its plots than of itself
EDGES = np.array([FITTED_FROM_CM, 20, 30, 50])
# What counts as one unit of misfit at a site: in the logarithms of basal area and stems, and in a class's share.
BASAL_AREA_SD, STEMS_SD, CLASS_SD = 0.1, 0.25, 0.15
HALF_WEIGHT_PLOTS = 4
# Weak priors on `split`, log `count`, `height_power`, log `ratio` and log `conifers`, which 14 sites cannot all settle.
USUAL, USUAL_SD = np.array([0.1, 0.5, 0.0, -0.7, 0.0]), np.array([0.2, 1.0, 0.5, 0.4, 0.7])
SLOPES_SD = 0.3, 0.5  # of the area-based fit between sites, by judgement: no site has plots enough to show it
PLOT_SD = 0.35  # roughly, to weigh the plots against slopes of 0 give or take 1
CASE = ["method", "naming", "site"]


def plot_counts():
    return measured().groupby("site").size()


def scored_sites():
    return plot_counts().index[plot_counts() >= SCORED_PLOTS].tolist()


def as_step(values, digits=12):
    *others, conifers = np.where([False, True, False, True, True], np.exp(values), values).round(digits).tolist()
    return HiddenStems(*others, conifers=conifers)


class Cases:
    """The `sized` crowns of one step. A case is a site as one method mapped it, under one naming."""

    def __init__(self, crowns):
        self.crowns, self.stems = crowns, Stems.of(crowns)
        self.case, self.cases = pd.MultiIndex.from_frame(crowns[CASE]).factorize()
        self.site = self.cases.get_level_values(2).to_numpy(str)
        plots, stems = zip(*(in_the_field(method, site) for method, _, site in self.cases))
        self.plots, self.truth = np.array(list(map(len, plots))), pd.DataFrame([own.mean() for own in plots])
        from_each = [own["basal_area"].to_numpy() @ (own[["dbh"]].to_numpy() >= EDGES) for own in stems]
        self.from_each = np.array(from_each) / (self.plots * PLOT_HA)[:, None]
        self.scored = self.plots >= SCORED_PLOTS

    def per_hectare(self, amounts, weights):
        """(case, column) from (crown, column)."""
        sums = [np.bincount(self.case, own * self.crowns[weights].to_numpy()) for own in amounts.T]
        return np.transpose(sums) / (self.plots * PLOT_HA)[:, None]

    def fit(self, without=(), start=USUAL):
        """Crowns count by their share over the plot, which is steadier than whether their top is in it."""
        kept = ~np.isin(self.site, without)
        repeats = pd.Series(self.site).groupby(self.site).transform("size").to_numpy()
        weights = kept * np.sqrt(self.plots / (self.plots + HALF_WEIGHT_PLOTS) / repeats)

        def misfit(values):
            step = as_step(values)
            area = self.per_hectare(self.stems.from_each(step, EDGES, ["basal_area"])["basal_area"], "share")
            stems = self.per_hectare(self.stems.from_each(step, EDGES[:1], ["stems"])["stems"], "share")
            parts = [
                np.log(area[:, :1] / self.from_each[:, :1]) / BASAL_AREA_SD,
                np.log(stems / self.truth[["stems"]].to_numpy()) / STEMS_SD,
                np.diff(area - self.from_each, append=0) / self.from_each[:, :1] / CLASS_SD,
            ]
            return np.r_[(np.hstack(parts) * weights[:, None]).ravel(), (values - USUAL) / USUAL_SD]

        limits = [0, *[-np.inf] * 4], [0.9, np.inf, np.inf, 0, np.inf]
        return least_squares(misfit, start, bounds=limits, x_scale=USUAL_SD, ftol=1e-3).x

    def amounts(self, step):
        """(crown, total)"""
        return np.hstack(list(self.stems.from_each(step, EDGES[:1], MEASURED).values()))

    def errors(self, step, site):
        """(case, total) at one site. What a top just in or out of a small plot adds is left to `scatter`."""
        return np.log(self.per_hectare(self.amounts(step), "share") / self.truth.to_numpy())[
            self.scored & (self.site == site)
        ]

    def scatter(self, step, without):
        """How plots differ from their crowns once the site's error is taken out, over the crowns' squares."""
        crowns, amounts = self.crowns, self.amounts(step) * self.crowns[["inside"]].to_numpy()
        keys = pd.MultiIndex.from_frame(crowns[[*CASE, "plot"]])
        sums = pd.DataFrame(np.hstack([amounts, amounts**2]), keys).groupby(keys.names).sum()
        sums = sums[sums.index.droplevel("plot").isin(self.cases[self.scored & ~np.isin(self.site, without)])]
        found, squares = sums.iloc[:, : len(MEASURED)], sums.iloc[:, len(MEASURED) :].to_numpy()
        truth = PLOT_HA * measured().loc[sums.index.get_level_values("plot"), MEASURED].set_axis(sums.index)
        found = found.set_axis(MEASURED, axis=1)
        misses = (truth * found.groupby(CASE).transform("sum") / truth.groupby(CASE).transform("sum") - found) ** 2
        scale = found.groupby(CASE).transform("mean") ** 2  # so that a site of small trees counts as much as any
        return (misses / scale).sum() / (squares / scale).sum()


def fit_step(home, abroad, without=()):
    """From the `Cases` of one step, with and without regions. Its errors are those of each site when left out."""
    values, sites = home.fit(without), sorted(set(home.site[home.scored]) - set(without))
    steps = {site: as_step(home.fit((*without, site), values)) for site in sites}
    student = stdtrit(len(sites), 0.95) / Z_90  # so few sites tell the spread only roughly

    def spread(cases):
        errors = np.vstack([cases.errors(step, site) for site, step in steps.items()])
        return dict(zip(MEASURED, (student * np.sqrt((errors**2).mean(axis=0))).round(3).tolist()))

    step = as_step(values, 3)
    site_sd, scatter = spread(home), home.scatter(step, without).round(3).to_dict()
    foreign_sd = {total: max(sd, site_sd[total]) for total, sd in spread(abroad).items()}
    return replace(step, site_sd=site_sd, foreign_sd=foreign_sd, scatter=scatter)


def fit_priors(canopy, without=()):
    """For each total, the slopes that fit best within sites, and the plots' scatter about them."""
    rows = measured()["site"].isin(set(scored_sites()) - set(without)).to_numpy()
    plots, canopy, priors = measured()[rows], canopy[rows], {}
    site = pd.factorize(plots["site"])[0]

    def relative(values):
        return values / (np.bincount(site, values) / np.bincount(site))[site]

    for total in MEASURED:
        truth = relative(plots[total].to_numpy())

        def misfit(slopes, truth=truth):
            deviations = 2 * (np.sqrt(truth) - np.sqrt(relative(canopy.stocking(slopes))))  # of even spread
            return np.r_[deviations / PLOT_SD, slopes]

        slopes = least_squares(misfit, np.zeros(2)).x
        squares = ((truth - relative(canopy.stocking(slopes))) ** 2).sum() / (len(truth) - site.max() - 3)
        priors[total] = Prior(slopes.round(3).tolist(), SLOPES_SD, round(float(np.sqrt(squares)), 3))
    return priors
