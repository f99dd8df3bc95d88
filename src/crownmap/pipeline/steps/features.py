"""The steps that read what lies under each crown, whether it was found or given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from crownmap.classify.classifier import Classifier
from crownmap.classify.naming import Naming
from crownmap.classify.samples import Samples, concatenated
from crownmap.crowns.table import ID, boxes_of
from crownmap.delineate.detector.detector import Detector, FastDetector
from crownmap.engine.steps import Step
from crownmap.engine.tiles import Tile
from crownmap.flora.taxonomy import OTHER
from crownmap.pipeline.steps.describing import COLUMNS, by_id, described_samples, descriptions_of, gives_descriptions
from crownmap.pipeline.steps.finding import FindCrowns
from crownmap.pipeline.steps.tiling import crowns_key, crowns_of
from crownmap.scene.grid import enclosing

_TOGETHER_M = 1000.0  # parts of a tree further apart are measured apart, so that the ground between is not read


@dataclass(frozen=True)
class _OnCrowns:
    """Works on the crowns that `found` gives or, without it, on a crown tile's own."""

    classifier: Classifier
    found: FindCrowns | None

    def applies(self, tile: Tile) -> bool:
        return not self.classifier.obstacle(tile.scene)

    def _reading(self, tile: Tile) -> Any:
        return self.classifier.wavelengths, None if self.found else crowns_key(tile)

    def _samples(self, tile: Tile, earlier: Sequence[Any], needs: Sequence[str], known: pd.DataFrame | None) -> Samples:
        placed = [(tile.scene, earlier[0])] if self.found else crowns_of(tile)
        # A ground tile may be any size, and what the trunk sees depends on where its windows fall.
        wavelengths, describer = self.classifier.wavelengths, FastDetector if self.found else Detector
        return concatenated([described_samples(*own, wavelengths, needs, known, describer) for own in placed]).pooled()


@dataclass(frozen=True)
class ReadFeatures(_OnCrowns, Step[Samples]):
    """Each tree's spectrum and looks. Any model of the same bands can name trees from them.

    A detector that describes its crowns spares a second network's pass, and so does turning `described` off.
    """

    name = "features"
    described: bool = True

    @property
    def follows(self) -> tuple[Step, ...]:
        if not self.found:
            return ()
        detect = self.found.detect
        return (self.found, detect) if detect and gives_descriptions(detect.detector) else (self.found,)

    def settings(self, tile: Tile) -> Any:
        return self._reading(tile), self.described

    def run(self, tile: Tile, *earlier: Any) -> Samples:
        known = None if self.described else by_id(np.empty((0, len(COLUMNS))), [])
        for detection in earlier[1:]:
            known = by_id(detection.descriptions, detection.crowns[ID])
        return self._samples(tile, earlier, (), known)

    def to_table(self, result: Samples) -> pa.Table:
        return _with_arrays(result.table, result.features)

    def from_table(self, table: pa.Table, tile: Tile) -> Samples:
        rows, features = _without_arrays(table)
        # What the site and plot are called is no part of the key.
        return Samples(rows.assign(site=tile.scene.site, plot=tile.scene.name), features, self.classifier.wavelengths)


@dataclass(frozen=True)
class NameFromPixels(_OnCrowns, Step[tuple[pd.DataFrame, pd.DataFrame]]):
    """The species columns and probabilities of a classifier that needs more of a crown than can be kept.

    `choices` stands in the key for whatever made the `namings`, which are by site.
    """

    name = "names"
    namings: Mapping[str, Naming]
    choices: Any

    @property
    def follows(self) -> tuple[Step, ...]:
        return *filter(None, [self.found]), ReadFeatures(self.classifier, self.found)

    def settings(self, tile: Tile) -> Any:
        return self._reading(tile), self.choices, tile.scene.site, self.namings[tile.scene.site].classes

    def run(self, tile: Tile, *earlier: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        samples = self._samples(tile, earlier, self.classifier.needs, descriptions_of(earlier[-1]))
        return self.namings[tile.scene.site].name(samples)

    def to_table(self, result: tuple[pd.DataFrame, pd.DataFrame]) -> pa.Table:
        columns, probabilities = result
        return _with_arrays(columns, {"classes": probabilities.to_numpy()})

    def from_table(self, table: pa.Table, tile: Tile) -> tuple[pd.DataFrame, pd.DataFrame]:
        columns, arrays = _without_arrays(table)
        return columns, pd.DataFrame(arrays["classes"], columns.index, [*self.namings[tile.scene.site].classes, OTHER])


class MeasureTops(Step[pd.DataFrame]):
    """By id, the height and top of a crown tile's trees, measured as the detector's are."""

    name = "tops"

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return "chm", "las"

    def settings(self, tile: Tile) -> Any:
        return crowns_key(tile)

    def run(self, tile: Tile, *earlier: Any) -> pd.DataFrame:
        from crownmap.delineate.detector.shapes import tops_in_boxes

        tables = []
        for scene, crowns in crowns_of(tile):
            for _, near in crowns.groupby(list((boxes_of(crowns)[:, :2] // _TOGETHER_M).T)):
                boxes = boxes_of(near)
                grid = scene.height_grid(enclosing(boxes))
                tops, heights = tops_in_boxes(boxes, scene.read_height(grid, provisional=True), grid)
                heights = scene.where_measured(heights, tops)
                columns = {"height_m": heights.round(2), "top_x": tops[:, 0], "top_y": tops[:, 1]}
                tables.append(pd.DataFrame(columns, near[ID]))
        table = pd.concat(tables).sort_values("height_m", ascending=False, kind="stable")
        return table[~table.index.duplicated()]

    def to_table(self, result: pd.DataFrame) -> pa.Table:
        return _with_arrays(result, {})

    def from_table(self, table: pa.Table, tile: Tile) -> pd.DataFrame:
        return _without_arrays(table)[0]


def _with_arrays(rows: pd.DataFrame, arrays: Mapping[str, np.ndarray]) -> pa.Table:
    """A table by id, and beside it (row, value) arrays as columns of lists."""
    table = pa.Table.from_pandas(rows.rename_axis(ID).reset_index(), preserve_index=False, nthreads=1)
    for name, values in arrays.items():
        table = table.append_column(name, pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]))
    return table


def _without_arrays(table: pa.Table) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    widths = {own.name: own.type.list_size for own in table.schema if pa.types.is_fixed_size_list(own.type)}
    arrays = {
        name: table[name].combine_chunks().flatten().to_numpy(zero_copy_only=False, writable=True).reshape(-1, width)
        for name, width in widths.items()
    }
    return table.drop_columns(list(widths)).to_pandas(use_threads=False).set_index(ID), arrays
