"""Stand figures gathered tile by tile, so that the crowns need never sit in memory together."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.tables import write_table
from crownmap.mapping.tasks import WHOLE_AREA, Task
from crownmap.mapping.zones import Zones
from crownmap.score.shares import ShareTally


@dataclass
class Stand:
    """Running totals for one area. Heights are counted by the decimetre."""

    trees: int = 0
    mapped_m2: float = 0.0
    canopy_m2: float = 0.0
    heights: Counter = field(default_factory=Counter)
    shares: ShareTally = field(default_factory=ShareTally)

    def add(self, crowns: pd.DataFrame, probabilities: pd.DataFrame | None, departure: float = 0) -> None:
        self.trees += len(crowns)
        if "height_m" in crowns:
            self.heights.update((crowns["height_m"].dropna() * 10).round().astype(int).value_counts().to_dict())
        if probabilities is not None:
            self.shares.add(probabilities, departure)

    def figures(self) -> dict[str, Any]:
        """Density, cover and heights; None where there is nothing to measure."""
        heights, counts = np.array(sorted(self.heights.items())).reshape(-1, 2).T
        metres, area = heights / 10, self.mapped_m2 or np.nan
        figures = {
            "mapped_ha": self.mapped_m2 / 1e4,
            "trees": self.trees,
            "trees_per_ha": self.trees / area * 1e4,
            "canopy_cover": self.canopy_m2 / area,
            "height_mean_m": np.average(metres, weights=counts) if len(counts) else np.nan,
            "height_median_m": metres[np.searchsorted(counts.cumsum(), counts.sum() / 2)] if len(counts) else np.nan,
            "height_max_m": metres[-1] if len(counts) else np.nan,
        }
        return {
            name: None if np.isnan(value) else round(np.asarray(value).item(), 4) for name, value in figures.items()
        }

    def height_histogram(self) -> list[int]:
        """Trees in each two metres of height."""
        return np.bincount(np.array(list(self.heights), int) // 20, list(self.heights.values())).astype(int).tolist()


class Summary:
    """A `Stand` for the whole area and for each zone."""

    def __init__(self, zones: Zones | None) -> None:
        self.zones = zones
        self.stands: dict[int, Stand] = defaultdict(Stand)

    @property
    def whole(self) -> Stand:
        return self.stands[WHOLE_AREA]

    def add(
        self, task: Task, crowns: gpd.GeoDataFrame, probabilities: pd.DataFrame | None = None, departure: float = 0
    ) -> None:
        """Count a tile's crowns, each in the zones that hold its top. `probabilities` has their rows, in order."""
        assert task.cover
        for zone, (mapped, canopy) in json.loads(task.cover.read_bytes()).items():
            self.stands[int(zone)].mapped_m2 += mapped
            self.stands[int(zone)].canopy_m2 += canopy
        self.whole.add(crowns, probabilities, departure)
        for zone, shape in (task.tile.zones or {}).items():
            inside = shapely.intersects_xy(shape, crowns["top_x"].to_numpy(), crowns["top_y"].to_numpy())
            self.stands[zone].add(crowns[inside], None if probabilities is None else probabilities[inside], departure)

    def write_zones(self, path: Path) -> None:
        """A row for each polygon, with each taxon's share and its interval."""
        assert self.zones
        rows = []
        for zone, name in enumerate(self.zones.names):
            shares = self.stands[zone].shares.table().round(4).stack()
            columns = {
                f"share_{taxon}" + f"_{part}" * (part != "share"): value for (taxon, part), value in shares.items()
            }
            rows.append({"polygon": zone + 1, "name": name, **self.stands[zone].figures(), **columns})
        write_table(pd.DataFrame(rows), path)
