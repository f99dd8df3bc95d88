"""Naming crowns that the user already has."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.crs import crs_of
from crownmap.base.csv_text import write_table
from crownmap.base.errors import CrownmapError, UnreadableFileError, warn
from crownmap.base.files import PathLike, atomic, check_suffix
from crownmap.base.overwriting import guard_outputs, text_without
from crownmap.classify.appearance import STRUCTURE
from crownmap.classify.classifier import Classifier
from crownmap.classify.features import named_features
from crownmap.classify.methods import AnyClassifier
from crownmap.classify.settings import SpeciesSettings
from crownmap.corrections.names import UserNames, own_labels
from crownmap.crowns.columns import ID, are_true, empty_table, keep_own_columns, names_of
from crownmap.crowns.probabilities import foreign_probabilities, with_user_labels, write_probabilities
from crownmap.crowns.table import boxes_of, rows_of
from crownmap.crowns.writing import write_crowns
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.given_shapes import outline_areas
from crownmap.engine.store import store_beside
from crownmap.engine.tiles import Tile
from crownmap.flora.lists import Taxa
from crownmap.flora.taxonomy import OTHER
from crownmap.inventory.own_allometry import AnyAllometry
from crownmap.inventory.stems import Sizing, no_height_note, sizing_notes, sizings_of
from crownmap.pipeline.layers.crowns import Crowns, gathered, in_one_crs, place_crowns
from crownmap.pipeline.layers.treetops import as_grown_tables
from crownmap.pipeline.settings import Execution, SizeSettings
from crownmap.pipeline.steps.describing import descriptions_of
from crownmap.pipeline.steps.features import MeasureTops
from crownmap.pipeline.steps.naming import NamedSites, NamedTrees, name_sites, with_species
from crownmap.pipeline.steps.tiling import CROWN_TILE_M, crown_tiles, read_points_under
from crownmap.scene.opening import Inputs, Scenes, as_scenes
from crownmap.scene.scene import Scene


@dataclass(frozen=True)
class Classified:
    """The crowns with our columns (a table for each CRS), and by id their probabilities and features."""

    tables: list[gpd.GeoDataFrame]
    probabilities: pd.DataFrame
    features: pd.DataFrame
    findings: list[str]
    damaged: list[UnreadableFileError]

    @property
    def crowns(self) -> gpd.GeoDataFrame:
        """All crowns in one table."""
        return in_one_crs(self.tables)

    def write(
        self,
        out: PathLike,
        *,
        probabilities: PathLike | None = None,
        features: PathLike | None = None,
        to_crs: Any = None,
    ) -> None:
        """Write the crowns, in `to_crs` if given, and as CSV the other tables asked for: all of them or none."""
        check_tables(probabilities, features)
        with ExitStack() as pending:
            if probabilities:
                write_probabilities(self.probabilities, pending.enter_context(atomic(probabilities)))
            if features:
                write_table(self.features.reset_index(), pending.enter_context(atomic(features)))
            write_crowns(self.tables, out, to_crs=to_crs)


def check_tables(probabilities: PathLike | None, features: PathLike | None) -> None:
    """Refuse names for these tables that are not CSV's, or that a user's own file has."""
    foreign_features = text_without(f"^{ID}(,{','.join(STRUCTURE[:2])},|\n)")
    for table, foreign in ((probabilities, foreign_probabilities), (features, foreign_features)):
        if table:
            guard_outputs(check_suffix(table, ".csv"), foreign=foreign)


def classify_crowns(
    inputs: Inputs,
    crowns: Crowns,
    *,
    model: AnyClassifier = None,
    species_list: Taxa | None = None,
    flora: bool = True,
    elevation: float | None = None,
    site_shift: PathLike | bool = True,
    coverage: float = 0.9,
    allometry: AnyAllometry = None,
    tile_size: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume_beside: PathLike | None = None,
) -> Classified:
    """Name and size crowns. Those that share an `indvdID` are parts of one tree and get one answer.

    Parameters
    ----------
    inputs : paths or scenes
        Sensor files, folders to search, or what `open_scenes` gave.
    crowns : paths or GeoDataFrames
        Boxes, outlines or points, in any CRS. A point gets the crown that grows from it. Their columns are kept,
        and so are the names and statuses in a map of ours that are the user's own.
    model : path, species model or SpeciesModel, optional
        By default the bundled one.
    species_list : path, list, dict or DataFrame, optional
        The taxa known at the site, with optional abundances. It takes the place of the flora.
    flora : bool
        Take the bundled model's classes and their shares from the place. If False they are the model's own.
    elevation : float, optional
        The site's elevation in metres, which narrows the flora. By default the terrain's, if the inputs show it.
    site_shift : bool or path
        True estimates each site's spectral shift, and False leaves the spectra as they are. A file is read for the
        sites that it holds, and the others are added to it.
    coverage : float
        The probability that a tree's `taxa_set` holds the truth.
    allometry : path, allometry or StemModel, optional
        What `train_allometry` gave, or its file. By default the bundled one.
    tile_size : float, optional
        The side of a tile, from 10 to 2,000 m; with RGB a multiple of 200 m. It changes memory, not results.
    workers : int, optional
        How many tiles are worked on at once. By default one a core, up to 8.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used in place of local ones.
    resume_beside : path, optional
        Finished tiles are kept in a hidden folder beside this path, so that an interrupted call resumes.

    Returns
    -------
    result
        With `crowns`; `probabilities` and `features` by id; `findings` in words; the `damaged` files that were left
        out; and `write()`.
    """
    scenes = as_scenes(inputs, skip_damaged=True)
    settings = SpeciesSettings(model, species_list, site_shift, coverage, flora, elevation=elevation)
    tops = MeasureTops()
    sizings = sizings_of(SizeSettings(allometry).model, scenes)
    execution, size = Execution(tile_size, workers, scheduler), tile_size or CROWN_TILE_M
    if any(scene.files("rgb") for scene in scenes):  # the detector describes a block's crowns together
        size = Detector.load().tile_side(size)
    tables = as_grown_tables(crowns, scenes)
    placed = [(scene, own) for scene, own in zip(scenes, place_crowns(tables, scenes)) if len(own)]
    for scene, _ in placed:
        if obstacle := settings.classifier.obstacle(scene):
            raise CrownmapError(f"The crowns cannot be named: {obstacle}. Train a model on these sensors.")
    used = Scenes(scene for scene in scenes if scene.site in {own.site for own, _ in placed})
    used.damaged = scenes.damaged if placed else ()
    with execution.engine(used, store_beside(resume_beside)) as engine:

        def work() -> tuple[list[Tile], NamedSites]:
            tiles = crown_tiles(read_points_under(engine, placed), size, Detector.buffer)
            return tiles, name_sites(engine, tiles, settings, None, [tops])

        tiles, sites = engine.despite_damage(work)
        named = [trees for _, trees in sites.batches(tiles) if trees]
        measured = pd.concat([pd.DataFrame(), *(engine.result(tops, tile) for tile in tiles)])
    settings.save_shifts(sites.namings, settings.shift_file)
    species, probabilities, features = _by_id(named, pd.concat([table[ID] for table in tables]), settings.classifier)
    labels = pd.concat(map(own_labels, tables))
    tables = [with_species(_measured(table, measured), species) for table in _in_scene_crs(tables, placed)]
    names = UserNames.of(labels, sites.classes)
    for index, table in enumerate(tables):
        tables[index], probabilities = names.applied(table, probabilities, labels)
    stems = _stems(tables, placed, sizings, names.scientific_names, probabilities)
    tables = [table.drop(columns=names_of("stem"), errors="ignore").join(stems, on=ID) for table in tables]
    if len(own := pd.concat(table[ID][are_true(table["user_label"])] for table in tables)):
        probabilities = with_user_labels(probabilities, own.unique())
    return Classified(tables, probabilities, features, sites.findings() + sizing_notes(sizings, used), engine.damaged)


def _stems(
    tables: Sequence[gpd.GeoDataFrame],
    placed: Sequence[tuple[Scene, gpd.GeoDataFrame]],
    sizings: Mapping[str, Sizing],
    names: Mapping[str, str],
    probabilities: pd.DataFrame,
) -> pd.DataFrame:
    """By id, the stem columns of the trees on the imagery. A tree in several parts is sized by its largest."""
    site_of = {own: scene.site for scene, crowns in placed for own in crowns[ID]}
    trees = rows_of(tables).sort_values("area_m2", kind="stable").drop_duplicates(ID, keep="last")
    parts, lacking = [], 0
    for site, own in trees.groupby(trees[ID].map(site_of).to_numpy()):
        parts.append(sizings[site].columns(own, probabilities, names).set_axis(own[ID]))
        lacking += int(own["height_m"].isna().sum())
    if lacking:
        warn(no_height_note(lacking, len(trees)))
    return pd.concat(parts or [empty_table("stem")])


def _by_id(named: Sequence[NamedTrees], order: pd.Series, classifier: Classifier) -> list[pd.DataFrame]:
    """The species columns, probabilities and features of all trees, in the order that they were given."""
    if not named:
        nothing = empty_table("species"), pd.DataFrame(columns=[*classifier.classes, OTHER], dtype=float)
        return [table.rename_axis(ID) for table in (*nothing, pd.DataFrame())]
    # Sites can differ in their classes.
    probabilities = pd.concat(trees.probabilities for trees in named).fillna(0.0)
    probabilities = probabilities[[*probabilities.columns.drop(OTHER), OTHER]]
    features = pd.concat(named_features(trees.samples).join(descriptions_of(trees.samples)) for trees in named)
    ids = order[order.isin(probabilities.index)].drop_duplicates()
    species = pd.concat(trees.species for trees in named)
    return [table.loc[ids].rename_axis(ID) for table in (species, probabilities, features)]


def _in_scene_crs(
    tables: Sequence[gpd.GeoDataFrame], placed: Sequence[tuple[Scene, gpd.GeoDataFrame]]
) -> list[gpd.GeoDataFrame]:
    """Every crown that was given, in order, in its scene's CRS. Those off the imagery take the first scene's."""
    systems = list(dict.fromkeys(scene.crs for scene, _ in placed)) or [crs_of(tables[0])]
    system = np.zeros(sum(map(len, tables)), int)
    for scene, crowns in placed:
        system[crowns.index] = systems.index(scene.crs)
    return [gathered(tables, crs)[system == index].reset_index(drop=True) for index, crs in enumerate(systems)]


def _measured(crowns: gpd.GeoDataFrame, tops: pd.DataFrame) -> gpd.GeoDataFrame:
    """With the size columns that they lack, and the user's own columns moved out of the prediction's way."""
    crowns, boxes = keep_own_columns(crowns), boxes_of(crowns)
    crowns = crowns.join(tops[[name for name in tops if name not in crowns]], on=ID)
    return crowns.assign(
        area_m2=shapely.area(crowns.geometry.to_numpy()),
        crown_area_m2=outline_areas(crowns).round(2),
        diameter_m=(boxes[:, 2:] - boxes[:, :2]).mean(axis=1).round(2),
    )
