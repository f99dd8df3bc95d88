"""The steps that read two dates. A tile's scene is of the earlier flight, and the later one's lie `elsewhere`."""

from dataclasses import asdict, dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from crownmap.base.crs import Bounds
from crownmap.change.evidence import gaps
from crownmap.change.evidence.density import DensityBias, density_bias
from crownmap.change.evidence.heights import CELL_M, HEIGHT_MEASURES, common_grid, heights_on, measure_heights
from crownmap.change.evidence.pictures import PICTURE_MEASURES, colours_on, measure_pictures, picture_grid
from crownmap.change.evidence.whole_trees import measure_ridges
from crownmap.classify.looks.model import bundled_looks
from crownmap.crowns.columns import ID
from crownmap.delineate.detector.detector import FastDetector
from crownmap.engine.steps import Step
from crownmap.engine.tiles import Tile
from crownmap.inventory.gaps import Gaps
from crownmap.inventory.tally import WHOLE_AREA
from crownmap.pipeline.steps.describing import described_samples
from crownmap.pipeline.steps.tiling import zones_key, zones_of
from crownmap.scene.grid import enclosing, grown
from crownmap.scene.scene import Scene

MEASURES = (*HEIGHT_MEASURES, *PICTURE_MEASURES, "dead_later")
AROUND_CROWNS_M = 9.0  # as far as any measure looks from a box, but that of being dead
_PICTURE_SENSORS = ("rgb", "hsi")  # the sharper first


@dataclass(frozen=True)
class Crowns:
    """(n, 4) boxes and (n, 2) tops; which were found at the later date; and which to look at there for death."""

    boxes: np.ndarray
    tops: np.ndarray
    is_later: np.ndarray
    maybe_dead: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Crowns":
        return Crowns(self.boxes[rows], self.tops[rows], self.is_later[rows], self.maybe_dead[rows])

    @property
    def bounds(self) -> Bounds:
        return enclosing(np.vstack([self.boxes, np.tile(self.tops, 2)]))


def _both_have(tile: Tile, *sensors: str) -> bool:
    return bool(tile.scene.files(*sensors)) and any(scene.files(*sensors) for scene in tile.elsewhere)


@dataclass(frozen=True)
class Ridges:
    """Lines from some of the earlier date's (n, 2) tops to their neighbours'."""

    tops: np.ndarray
    ends: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Ridges":
        return Ridges(self.tops[rows], self.ends[rows])

    @property
    def bounds(self) -> Bounds:
        return enclosing(np.tile(np.vstack([self.tops, self.ends]), 2))


class Measure(Step[pd.DataFrame]):
    """A row of numbers for each row of a tile's cargo."""

    def settings(self, tile: Tile) -> Any:
        return vars(tile.cargo)

    def to_table(self, result: pd.DataFrame) -> pa.Table:
        return pa.Table.from_pandas(result, preserve_index=False, nthreads=1)

    def from_table(self, table: pa.Table, tile: Tile) -> pd.DataFrame:
        return table.to_pandas(use_threads=False)


class MeasureRidges(Measure):
    """The earlier canopy along the `Ridges` that are a tile's cargo."""

    name = "ridges"

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return "chm", "las"

    def run(self, tile: Tile, *earlier: Any) -> pd.DataFrame:
        grid = common_grid(grown(tile.cargo.bounds, 2 * CELL_M))
        return measure_ridges(heights_on([tile.scene], grid), grid, tile.cargo.tops, tile.cargo.ends)


class MeasureCrowns(Measure):
    """The `MEASURES` of the `Crowns` that are a tile's cargo. Pictures are compared only where heights are lacking."""

    name = "measures"

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        # Reflectance is slow to unpack, so it serves only where nothing else does.
        return ("chm", "las", "rgb") if _both_have(tile, "chm", "las") or _both_have(tile, "rgb") else ("hsi",)

    def run(self, tile: Tile, *earlier: Any) -> pd.DataFrame:
        crowns: Crowns = tile.cargo
        table = pd.DataFrame(np.nan, range(len(crowns.boxes)), MEASURES)
        if _both_have(tile, "chm", "las"):
            grid = common_grid(grown(crowns.bounds, AROUND_CROWNS_M))
            before, after = heights_on([tile.scene], grid), heights_on(tile.elsewhere, grid)
            for rows, own, other in ((~crowns.is_later, before, after), (crowns.is_later, after, before)):
                measured = measure_heights(own, other, grid, crowns.boxes[rows], crowns.tops[rows])
                table.loc[rows, list(HEIGHT_MEASURES)] = measured.to_numpy(float)
        sensor = next((own for own in _PICTURE_SENSORS if own in self.sensors(tile) and _both_have(tile, own)), None)
        if sensor and (rows := table["top"].isna().to_numpy()).any():
            grid = picture_grid(sensor, tile.scenes, crowns[rows].bounds)
            before, after = colours_on([tile.scene], sensor, grid), colours_on(tile.elsewhere, sensor, grid)
            table.loc[rows, list(PICTURE_MEASURES)] = measure_pictures(
                before, after, grid, crowns.boxes[rows]
            ).to_numpy()
        for scene in tile.elsewhere:
            if scene.files("rgb") and (rows := crowns.maybe_dead & table["dead_later"].isna().to_numpy()).any():
                table.loc[rows, "dead_later"] = _dead(scene, crowns[rows])
        return table


def _dead(scene: Scene, crowns: Crowns) -> np.ndarray:
    boxes = gpd.GeoDataFrame({ID: range(len(crowns.boxes))}, geometry=shapely.box(*crowns.boxes.T))
    samples = described_samples(scene.only(["rgb"]), boxes, np.empty(0), describer=FastDetector)
    return bundled_looks().mortality.probability(samples.features)[np.argsort(samples.table.index)]


class WeighDensities(Step[DensityBias | None]):
    """The bias between the dates' points in a tile's core, at the `Crowns` that are its cargo."""

    name = "density"

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return ("las",)

    def settings(self, tile: Tile) -> Any:
        return vars(tile.cargo)

    def run(self, tile: Tile, *earlier: Any) -> DensityBias | None:
        before, *after = (scene.read_points(tile.core) for scene in tile.scenes)
        return density_bias(before, np.vstack(after), tile.cargo.boxes, tile.cargo.tops)

    def to_table(self, result: DensityBias | None) -> pa.Table:
        return pa.Table.from_pylist([asdict(result)] if result else [])

    def from_table(self, table: pa.Table, tile: Tile) -> DensityBias | None:
        return next((DensityBias(**row) for row in table.to_pylist()), None)


@dataclass(frozen=True)
class GapChange:
    """By zone, the square metres with heights at both dates; and the patches that opened and closed."""

    compared_m2: dict[int, float]
    opened: Gaps
    closed: Gaps


class CompareGaps(Step[GapChange]):
    """The change of gaps in a ground tile's core and zones."""

    name = "gap-change"

    def applies(self, tile: Tile) -> bool:
        return _both_have(tile, "chm", "las")

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return "chm", "las"

    def settings(self, tile: Tile) -> Any:
        return zones_key(tile)

    def run(self, tile: Tile, *earlier: Any) -> GapChange:
        # Rounding gives each cell to the one core that holds its centre.
        grid = common_grid(tuple((np.floor(np.array(tile.core) / CELL_M + 0.5) * CELL_M).tolist()))
        wide, rimmed, zones = grid.padded(gaps.MARGIN), grid.padded(1), zones_of(tile)
        before, after = heights_on([tile.scene], wide), heights_on(tile.elsewhere, wide)
        x, y = np.broadcast_arrays(*rimmed.centres(*np.indices(rimmed.shape, sparse=True)))
        both = np.isfinite(before + after)[(slice(gaps.MARGIN - 1, 1 - gaps.MARGIN),) * 2]
        inside = {zone: both & shapely.intersects_xy(shape, x, y) for zone, shape in (zones or {}).items()}
        inside[WHOLE_AREA] = wanted = both if zones is None else np.any(list(inside.values()), axis=0)
        areas = {zone: CELL_M**2 * int(own[1:-1, 1:-1].sum()) for zone, own in inside.items()}
        return GapChange(areas, gaps.opened(before, after, grid, wanted), gaps.opened(after, before, grid, wanted))

    def to_table(self, result: GapChange) -> pa.Table:
        row: dict[str, list] = {"zones": list(result.compared_m2), "m2": list(result.compared_m2.values())}
        for name, own in (("opened", result.opened), ("closed", result.closed)):
            row |= {name: shapely.to_wkb(own.shapes).tolist(), f"{name}_unfinished": own.unfinished.tolist()}
        return pa.Table.from_pylist([row])

    def from_table(self, table: pa.Table, tile: Tile) -> GapChange:
        (row,) = table.to_pylist()

        def patches(name: str) -> Gaps:
            shapes, unfinished = np.array(row[name], object), np.array(row[f"{name}_unfinished"], bool)
            return Gaps(shapely.from_wkb(shapes), np.zeros(len(shapes), bool), unfinished)

        return GapChange(dict(zip(row["zones"], row["m2"])), patches("opened"), patches("closed"))
