"""How the default classifier fares at sites, and on species, that it never saw."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from crownmap.base.errors import CrownmapError
from crownmap.base.files import PathLike
from crownmap.base.progress import track
from crownmap.base.tables import read_table
from crownmap.benchmark.species import Trial
from crownmap.classify.classifier import Classifier
from crownmap.classify.default.adapting import adapt_classifier
from crownmap.classify.default.model import DefaultClassifier
from crownmap.classify.features import pixel_samples
from crownmap.classify.naming import Naming
from crownmap.classify.samples import Samples
from crownmap.classify.site import SiteCorrection
from crownmap.classify.species_list import species_list
from crownmap.crowns.reading import ID_NAMES, TAXON_NAMES
from crownmap.crowns.table import ID
from crownmap.flora.taxonomy import CONIFER_GENERA, OTHER, genus_of
from crownmap.scene.bands import band_weights, neon_wavelengths
from crownmap.score.folds import bootstrap
from crownmap.score.species import SpeciesScores, score_probabilities

METHOD = DefaultClassifier.name
_TREES_A_SPECIES = (2, 5, 15)
_WITHHELD_GROUPS = 4


def transfer_scores(trial: Trial, spectra: PathLike | None = None) -> pd.DataFrame:
    """A long table of trial, answer, measure, value and 95% interval."""
    samples = trial.samples(METHOD)
    site = samples.table["site"].to_numpy()
    rows = list(_withheld_species(trial, samples))
    for name in sorted(set(site)):
        if samples.table["taxonID"][site != name].nunique() < 2:
            continue
        base, local = trial.fitted(METHOD, samples[site != name]), samples[site == name]
        rows += _unseen_site(f"{name} unseen", base, local)
        rows += _learning_curve(trial, f"{name} adapted", base, local)
    if spectra:
        model = trial.fitted(METHOD, samples)
        rows += _unseen_site("other sites' spectra", model, read_spectra(spectra, model))
    return pd.DataFrame(rows, columns=["trial", "answer", "measure", "value", "low", "high"])


def read_spectra(path: PathLike, model: Classifier) -> Samples:
    """Trees from a table of pixels: id, site, taxon, and NEON's bands as band_1, band_2... in reflectance x 10,000."""
    table = read_table(path, {ID: ID_NAMES, "siteID": ("site",), "taxonID": TAXON_NAMES}, {"scientificName": ()})
    numbers = {name: int(found[1]) for name in table.cells if (found := re.fullmatch(r"(?i)band\D*(\d+)", name))}
    bands = sorted(numbers, key=numbers.__getitem__)
    wavelengths = neon_wavelengths(len(bands))
    if not wavelengths:
        raise CrownmapError(f"{path} has {len(bands)} band columns. It needs NEON's 369 or 426, as band_1, band_2...")
    if not len(table):
        raise CrownmapError(f"{path} has a header and no pixels.")
    pixels = np.column_stack([table.numbers(band, required=True) for band in bands]) / 1e4
    pixels = pixels @ band_weights(wavelengths, model.wavelengths).T
    rows = pd.DataFrame({name: table.text(name, required=True) for name in (ID, "siteID", "taxonID")})
    rows["scientificName"] = table.text("scientificName")
    trees = rows.groupby(ID).first().rename(columns={"siteID": "site"})
    # Without names, a code's first two letters are read as a trained genus, as USDA codes are built.
    genus = {code[:2]: name for code, name in zip(model.classes, model.genera)}
    guessed = [model.scientific_names.get(code, genus.get(code[:2], "")) for code in trees["taxonID"]]
    trees = trees.assign(
        scientificName=trees["scientificName"].where(trees["scientificName"] != "", guessed), block=trees.index
    )
    members = rows.groupby(ID).indices
    return pixel_samples(trees, [pixels[members[tree]] for tree in trees.index], model.wavelengths)


def _with_intervals(trial: str, answer: str, measure: Callable, trees: pd.DataFrame) -> Iterator[tuple]:
    intervals = bootstrap(lambda rows: measure(trees.iloc[rows]), trees["block"], draws=200)
    for name, value in measure(trees).items():
        if np.isfinite(value):
            yield trial, answer, name, value, *intervals[name]


def _unseen_site(trial: str, model: Classifier, samples: Samples) -> Iterator[tuple]:
    truth = samples.table
    sites = [samples[rows] for rows in truth.groupby("site").indices.values()]

    def listed(site: Samples) -> Naming:
        taxa = site.table.drop_duplicates("taxonID")
        entries = [
            (code, name if " " in name else "", 1.0) for code, name in zip(taxa["taxonID"], taxa["scientificName"])
        ]
        return Naming(model, listed=species_list(entries, model, has_abundances=False))

    namings = {
        "default": lambda site: Naming(model),
        "no site correction": lambda site: Naming(model, SiteCorrection("", "", 0)),
        "species list": listed,
    }
    answers = {name: pd.concat(naming(site).name(site)[1] for site in sites) for name, naming in namings.items()}
    oak = np.array([genus == "Quercus" for genus in model.genera])
    trivial = {
        "always Other": np.r_[0 * oak, 1],
        "half Other, rest uniform": np.r_[np.full(len(oak), 0.5 / len(oak)), 0.5],
    }
    trivial |= {"always oak": np.r_[oak / oak.sum(), 0]} if oak.any() else {}
    answers |= {
        name: pd.DataFrame([row] * len(truth), truth.index, [*model.classes, OTHER]) for name, row in trivial.items()
    }
    for answer, probabilities in answers.items():
        named = probabilities.loc[truth.index, model.classes]
        by_genus = named.T.groupby(np.array(model.genera)).sum().T
        silent = named.sum(axis=1) == 0
        trees = score_probabilities(probabilities, truth["taxonID"]).trees.assign(
            block=truth["block"],
            best_named=named.idxmax(axis=1).mask(silent, OTHER),
            true_genus=truth["scientificName"].map(genus_of),
            genus=by_genus.idxmax(axis=1).mask(silent, OTHER),
            conifer=by_genus.filter(CONIFER_GENERA).sum(axis=1) > named.sum(axis=1) / 2,
        )
        yield from _with_intervals(trial, answer, lambda rows: _site_figures(rows, set(model.genera)), trees)


def _site_figures(trees: pd.DataFrame, genera: set[str]) -> dict[str, float]:
    known, kin = trees[trees["truth"] != OTHER], trees[trees["true_genus"].isin(genera)]
    loss = -np.log(trees["of_truth"].clip(1e-15))
    pine, broadleaf = trees["true_genus"] == "Pinus", ~trees["true_genus"].isin(CONIFER_GENERA)
    return {
        "cross entropy, all trees": loss.mean(),
        "cross entropy, known taxa": loss[trees["truth"] != OTHER].mean(),
        "accuracy, known taxa": (known["predicted"] == known["truth"]).mean(),
        "accuracy of the likeliest name, known taxa": (known["best_named"] == known["truth"]).mean(),
        "mean recall of known genera": (kin["genus"] == kin["true_genus"])
        .groupby(kin["true_genus"].to_numpy())
        .mean()
        .mean(),
        "pine against broadleaf, balanced accuracy": (
            trees["conifer"][pine].mean() + 1 - trees["conifer"][broadleaf].mean()
        )
        / 2,
    }


def _withheld_species(trial: Trial, samples: Samples) -> Iterator[tuple]:
    """A quarter of the taxa at a time is left out of training; Other's probability should tell their trees."""
    from sklearn.metrics import roc_auc_score

    ranks = samples.table["taxonID"].value_counts().rank(method="first").astype(int)
    group, fold = (ranks[samples.table["taxonID"]] % _WITHHELD_GROUPS).to_numpy(), samples.table["fold"].to_numpy()
    parts = []
    for withheld, held in track(
        [(g, f) for g in range(_WITHHELD_GROUPS) for f in sorted(set(fold))], "Withholding species"
    ):
        train, test = samples[(group != withheld) & (fold != held)], samples[fold == held]
        if train.table["taxonID"].nunique() > 1:
            model = trial.fitted(METHOD, train)
            other = model.predict_proba(test)[OTHER]
            parts.append(
                test.table.assign(other=other, group=withheld, novel=~test.table["taxonID"].isin(model.classes))
            )

    def measure(trees: pd.DataFrame) -> dict[str, float]:
        rounds = [own for _, own in trees.groupby("group") if own["novel"].nunique() == 2]
        return {"AUROC": float(np.mean([roc_auc_score(own["novel"], own["other"]) for own in rounds] or np.nan))}

    if parts:
        yield from _with_intervals("withheld species", "default", measure, pd.concat(parts))


def _learning_curve(trial: Trial, name: str, base: Classifier, local: Samples) -> Iterator[tuple]:
    """Adapting the other sites' model, against training on the same few local trees alone.

    The training folds' other crowns, without their labels, stand for the canopy that `adapt` surveys.
    """
    random, fold = np.random.default_rng(trial.seed), local.table["fold"].to_numpy()
    taxa = set(local.table["taxonID"])
    results: dict[str, list[pd.DataFrame]] = {}
    for held in track(sorted(set(fold)) if len(set(fold)) > 1 else [], f"Learning curve, {name}"):
        pool, test = local[random.permutation(np.flatnonzero(fold != held))], local[fold == held]
        rank = pool.table.groupby("taxonID").cumcount().to_numpy()
        if pool.table["taxonID"].nunique() < 2:
            continue
        models = {"all local trees alone": trial.fitted(METHOD, pool)}
        for count in _TREES_A_SPECIES:
            models[f"{count} trees a species, adapted"] = adapt_classifier(
                base, pool[rank < count], pool[rank >= count]
            )
            models[f"{count} trees a species alone"] = trial.fitted(METHOD, pool[rank < count])
        for answer, model in models.items():
            # Every model is held to the same classes, so that their macro F1 is comparable.
            scores = score_probabilities(model.predict_proba(test), test.table["taxonID"], classes=taxa)
            results.setdefault(answer, []).append(scores.trees.assign(block=test.table["block"]))

    def measure(trees: pd.DataFrame) -> dict[str, float]:
        scores = SpeciesScores(trees).headline()
        return {"accuracy": scores["accuracy"], "macro F1": scores["macro_f1"]}

    for answer, parts in results.items():
        yield from _with_intervals(name, answer, measure, pd.concat(parts))
