"""A simulated stand some years on, with planted growth, losses and new trees."""

from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.crowns.table import ID
from crownmap.simulate.stand import Stand

_GROWTH_M = (0.3, 0.08)  # the mean and spread of a year's
_LOST_A_YEAR = 0.02
_NEW_HEIGHT_M, _NEW_RADIUS_M = 5.0, 1.5
_NEW_TRIED_PER_HA = 30


@dataclass(frozen=True)
class LaterStand(Stand):
    """The `Stand` of the same settings after `years`."""

    years: int = 3

    @cached_property
    def trees(self) -> gpd.GeoDataFrame:
        """The survivors, under their earlier ids, then young trees in what were openings."""
        earlier, random = Stand(self.size, self.density, self.seed, self.origin, self.crs).trees, self._random(9)
        survivors = earlier[random.random(len(earlier)) > _LOST_A_YEAR * self.years]
        growth = self.years * random.normal(*_GROWTH_M, len(survivors))
        places = self.origin + random.uniform(3, self.size - 3, (round(_NEW_TRIED_PER_HA * self.size**2 / 1e4), 2))
        boxes = shapely.box(*(places - _NEW_RADIUS_M).T, *(places + _NEW_RADIUS_M).T)
        young = earlier.sample(len(boxes), replace=True, random_state=random).set_geometry(boxes, crs=self.crs)
        young = young.assign(top_x=places[:, 0], top_y=places[:, 1], height_m=_NEW_HEIGHT_M, radius_m=_NEW_RADIUS_M)
        young[ID] = [f"NEW{number:05}" for number in range(len(young))]
        survivors = survivors.assign(height_m=np.round(survivors["height_m"] + growth, 2))
        return pd.concat([survivors, young[young.disjoint(earlier.union_all())]], ignore_index=True)
