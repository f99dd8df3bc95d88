"""The detector's description of each crown: reading it for given crowns, and writing it beside a tree table."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from crownmap.classify.features import read_samples
from crownmap.classify.samples import Samples
from crownmap.crowns.table import ID, boxes_of
from crownmap.delineate.detector.detector import Detector
from crownmap.delineate.detector.layout import CURRENT, DESCRIPTION_LENGTH
from crownmap.engine.steps import Step
from crownmap.engine.tiles import Tile
from crownmap.pipeline.steps.tiling import crowns_key, crowns_of
from crownmap.scene.scene import Scene

COLUMNS = [f"description_{number + 1}" for number in range(DESCRIPTION_LENGTH)]


def gives_descriptions(detector: Detector) -> bool:
    return detector.manifest.layout == CURRENT.number


def described_samples(
    scene: Scene,
    crowns: gpd.GeoDataFrame,
    wavelengths: np.ndarray,
    needs: Collection[str] = (),
    known: pd.DataFrame | None = None,
    describer: type[Detector] = Detector,
) -> Samples:
    """`read_samples` with the descriptions `known` by id or else, where there is colour, the `describer`'s."""
    descriptions = None
    if known is not None:
        descriptions = known[~known.index.duplicated()].reindex(crowns[ID]).to_numpy()
    elif scene.files("rgb") and len(crowns):
        descriptions = describer.load().descriptions(scene.only(["rgb", "chm", "las"]), boxes_of(crowns))
    return read_samples(scene, crowns, wavelengths, needs, descriptions)


def by_id(descriptions: np.ndarray, ids: Iterable[str]) -> pd.DataFrame:
    """Descriptions as a table."""
    return pd.DataFrame(descriptions.astype(np.float32), pd.Index(ids, "string", name=ID), COLUMNS)


def descriptions_of(samples: Samples) -> pd.DataFrame:
    """Those that samples hold, as a table."""
    return by_id(samples.features["description"], samples.table.index)


@dataclass(frozen=True)
class DescribeCrowns(Step[pd.DataFrame]):
    """By id, the descriptions of a crown tile's trees. That of a tree in parts is the mean of theirs."""

    name = "descriptions"
    detector: Detector

    def sensors(self, tile: Tile) -> tuple[str, ...]:
        return self.detector.sensors

    def settings(self, tile: Tile) -> Any:
        return self.detector.describe(), crowns_key(tile)

    def run(self, tile: Tile, *earlier: Any) -> pd.DataFrame:
        parts = [by_id(self.detector.descriptions(scene, boxes_of(own)), own[ID]) for scene, own in crowns_of(tile)]
        return pd.concat(parts).groupby(ID, sort=False).mean()

    def to_table(self, result: pd.DataFrame) -> pa.Table:
        return pa.Table.from_pandas(result, nthreads=1)

    def from_table(self, table: pa.Table, tile: Tile) -> pd.DataFrame:
        return table.to_pandas(use_threads=False)


@contextmanager
def description_writer(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """What streams tables from `by_id` to one file."""
    schema = pa.schema([(ID, pa.string()), *((name, pa.float32()) for name in COLUMNS)])
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False, write_statistics=False) as writer:
        yield lambda table: writer.write_table(pa.table([table.index.tolist(), *table.to_numpy().T], schema=schema))
