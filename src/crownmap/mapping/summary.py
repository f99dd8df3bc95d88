"""Stand figures gathered tile by tile, so that the crowns need never sit in memory together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.base.tables import write_table
from crownmap.crowns.table import ID
from crownmap.engine.tiles import Tile
from crownmap.mapping.cover import WHOLE_AREA, Ground, ground_under
from crownmap.mapping.planning import zones_of
from crownmap.mapping.zones import Zones
from crownmap.score.shares import ShareTally

if TYPE_CHECKING:  # delineation alone should not wait for the classifiers to load
    from crownmap.mapping.sites import NamedTrees

_HISTOGRAM_STEP_DM = 20


@dataclass
class Stand:
    """Running totals for one area. Heights are counted by the decimetre. Dead trees have no part in the taxa's."""

    trees: int = 0
    dead: int = 0
    judged: int = 0  # trees that could be told dead or alive
    mapped_m2: float = 0.0
    canopy_m2: float = 0.0
    heights: Counter = field(default_factory=Counter)
    shares: ShareTally = field(default_factory=ShareTally)
    likeliest: Counter = field(default_factory=Counter)
    named: Counter = field(default_factory=Counter)

    def add_ground(self, ground: Ground) -> None:
        self.mapped_m2 += ground.mapped_m2
        self.canopy_m2 += ground.tall_m2

    def add_crowns(self, crowns: gpd.GeoDataFrame, unmeasured: np.ndarray) -> None:
        """Count trees. Where there is no canopy height, cover is the area of these `unmeasured` ones, each whole."""
        self.trees += len(crowns)
        self.canopy_m2 += ground_under(crowns[unmeasured]) if unmeasured.any() else 0
        if "height_m" in crowns:
            self.heights.update((crowns["height_m"].dropna() * 10).round().astype(int).value_counts().to_dict())

    def add_names(self, species: pd.DataFrame, probabilities: pd.DataFrame, departure: float) -> None:
        """Count named trees. Both tables have the same rows."""
        dead = species["is_dead"].fillna(False).to_numpy(bool)
        self.dead += int(dead.sum())
        self.judged += int(species["is_dead"].notna().sum())
        self.shares.add(probabilities[~dead], departure)
        taxa = species["taxonID"].to_numpy(object, na_value=None)
        self.likeliest.update(taxa[~dead])
        self.named.update(taxa[~dead & (species["rank"].to_numpy(object, na_value=None) == "species")])

    def figures(self) -> dict[str, float | None]:
        """Density, cover and heights; None where there is nothing to measure."""
        heights, counts = np.array(sorted(self.heights.items())).reshape(-1, 2).T
        metres, area = heights / 10, self.mapped_m2 or np.nan
        figures = {
            "mapped_ha": self.mapped_m2 / 1e4,
            "trees": self.trees,
            "trees_per_ha": self.trees / area * 1e4,
            "canopy_cover": np.minimum(self.canopy_m2 / area, 1),
            "height_mean_m": np.average(metres, weights=counts) if len(counts) else np.nan,
            "height_median_m": metres[np.searchsorted(counts.cumsum(), counts.sum() / 2)] if len(counts) else np.nan,
            "height_max_m": metres[-1] if len(counts) else np.nan,
            "dead_trees": self.dead if self.judged else np.nan,
        }
        return {
            name: None if np.isnan(value) else round(np.asarray(value).item(), 4) for name, value in figures.items()
        }

    def taxa(self) -> pd.DataFrame:
        """Each taxon's share of the living trees with its interval, and its trees as three ways of counting give them.

        A share adds up probabilities, so a taxon that is often second has one though no crown bears its name.
        """
        table = self.shares.table()
        return table.assign(
            expected_trees=(table["share"] * self.shares.trees).round(1),
            likeliest_trees=[self.likeliest[taxon] for taxon in table.index],
            named_trees=[self.named[taxon] for taxon in table.index],
        )

    def height_histogram(self) -> list[int]:
        """Trees in each two metres of height."""
        steps = np.array(list(self.heights), int) // _HISTOGRAM_STEP_DM
        return np.bincount(steps, list(self.heights.values())).astype(int).tolist()


class Summary:
    """A `Stand` for the whole area and for each zone."""

    def __init__(self, zones: Zones | None) -> None:
        self.zones = zones
        self.stands: dict[int, Stand] = defaultdict(Stand)

    @property
    def whole(self) -> Stand:
        return self.stands[WHOLE_AREA]

    def add(
        self, tiles: Sequence[tuple[Tile, list[Ground]]], crowns: gpd.GeoDataFrame, named: "NamedTrees | None" = None
    ) -> None:
        """Count some tiles' ground and their crowns, each in the zones that hold its top."""
        x, y = crowns["top_x"].to_numpy(), crowns["top_y"].to_numpy()
        members = {WHOLE_AREA: np.ones(len(crowns), bool)}
        for tile, ground in tiles:
            for part in ground:
                self.stands[part.zone].add_ground(part)
            for zone, shape in (zones_of(tile) or {}).items():
                members[zone] = members.get(zone, False) | shapely.intersects_xy(shape, x, y)
        for zone, inside in members.items():
            own = crowns[inside]
            self.stands[zone].add_crowns(own, own["height_m"].isna().to_numpy())
            if named:
                self.stands[zone].add_names(own, named.probabilities.loc[own[ID]], named.naming.departure)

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
