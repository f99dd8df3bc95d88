"""Scoring files against the truth."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.files import PathLike, atomic
from crownmap.base.tables import TABLE_SUFFIXES, read_table
from crownmap.crowns.labels import read_label_rows
from crownmap.crowns.probabilities import read_probabilities
from crownmap.crowns.reading import TAXON_NAMES, read_crowns
from crownmap.crowns.table import ID, boxes_of, without_repeats
from crownmap.flora.taxonomy import one_spelling
from crownmap.mapping.placing import Crowns, as_crown_tables, gathered, place_crowns
from crownmap.scene.opening import Inputs, as_scenes
from crownmap.score.crowns import CrownScores, score_plot
from crownmap.score.species import SpeciesScores, score_probabilities


def score_crowns(
    predicted: Crowns, truth: Crowns, plots: Inputs, *, protocol: str = "rules", report: PathLike | None = None
) -> CrownScores:
    """Score crowns' boxes on each plot of the imagery `plots`, under the written 'rules' or as the 'organisers' did.

    `report` is an HTML file in which to draw the matches.
    """
    scenes = as_scenes(plots, join=False)
    guessed, true = as_crown_tables(predicted, scenes), as_crown_tables(truth, scenes)
    ids = pd.concat([table[ID] for table in guessed])
    if len(repeated := ids[ids.duplicated()]):
        warn(f"{len(repeated)} predicted crowns repeat an id ({some(repeated)}). Each counts as a prediction.")
    distinct = [without_repeats(table, ID) for table in true]
    if repeats := sum(map(len, true)) - sum(map(len, distinct)):
        warn(f"{repeats} true crowns are exact repeats and count once.")
    place_crowns(guessed, scenes, what="predicted crowns")
    place_crowns(distinct, scenes, what="true crowns")
    projected = {crs: (gathered(guessed, crs), gathered(distinct, crs)) for crs in {scene.crs for scene in scenes}}
    scored = []
    for scene in scenes:
        rows = [np.sort(table.sindex.query(shapely.box(*scene.bounds))) for table in projected[scene.crs]]
        near = [boxes_of(table.iloc[own]) for table, own in zip(projected[scene.crs], rows)]
        plot = score_plot(near[0], near[1], scene.bounds, protocol=protocol, name=scene.name, site=scene.site)
        plot.truth_rows[:] = rows[1][plot.truth_rows]
        scored.append(plot)
    scores = CrownScores(tuple(scored))
    if report:
        from crownmap.report.score_page import write_crown_scores

        with atomic(report) as scratch:
            write_crown_scores(scratch, scores, scenes, protocol)
    return scores


def score_species(
    predicted: PathLike | pd.DataFrame,
    truth: PathLike,
    *,
    classes: PathLike | None = None,
    report: PathLike | None = None,
) -> SpeciesScores:
    """Score a submission, or a table of trees by classes, against true taxa from a table or a crown file.

    `classes` lists the trained taxa, by default those in the submission; a true taxon outside them counts as Other.
    """
    probabilities = predicted if isinstance(predicted, pd.DataFrame) else read_probabilities(predicted)
    rows = _true_taxa(truth)
    rows["taxonID"] = one_spelling(rows["taxonID"], probabilities.columns)
    rows = rows.drop_duplicates([ID, "taxonID"]).set_index(ID)
    if rows.index.has_duplicates:
        raise CrownmapError(
            f"{truth} gives two taxa for {some(rows.index[rows.index.duplicated()])}. Keep one for each."
        )
    missing = rows.index.difference(probabilities.index)
    if len(missing) == len(rows):
        raise CrownmapError(
            f"No id of {truth} ({some(rows.index, 2)}) is among the predictions ({some(probabilities.index, 2)}). "
            "Classify the true crowns, so that the ids agree."
        )
    if len(missing):
        warn(f"{len(missing)} true trees have no prediction and count as Other: {some(missing)}.")
    trained = None
    if classes:
        listed = read_table(classes, {"taxonID": TAXON_NAMES}, bare=True).text("taxonID", required=True)
        trained = one_spelling(listed, [*rows["taxonID"], *probabilities.columns])
    coded = [(re.match(r"(?:NEON\.PLA\.D\d+\.)?([A-Z]{4})", tree) or ["", "site"])[1] for tree in rows.index]
    sites = rows["siteID"].where(rows["siteID"] != "", coded)
    scores = score_probabilities(probabilities, rows["taxonID"], classes=trained, sites=sites)
    if report:
        from crownmap.report.score_page import write_species_scores

        with atomic(report) as scratch:
            write_species_scores(scratch, scores)
    return scores


def _true_taxa(path: PathLike) -> pd.DataFrame:
    is_table = Path(path).suffix.lower() in TABLE_SUFFIXES
    rows = read_label_rows(path) if is_table else pd.concat(map(pd.DataFrame, read_crowns(path)))
    rows = rows.reindex(columns=[ID, "taxonID", "siteID"]).astype("string").fillna("").astype(str)
    labelled = rows["taxonID"] != ""
    if not labelled.any():
        raise CrownmapError(f"{path} holds no true taxa. It needs a taxonID for each tree.")
    if not labelled.all():
        warn(f"{(~labelled).sum()} rows of {Path(path).name} have no taxon and are left out.")
    return rows[labelled].copy()
