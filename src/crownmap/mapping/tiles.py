"""The windows that `adapt` surveys."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from crownmap.engine.tiles import _cores
from crownmap.mapping.zones import Zones
from crownmap.scene.grid import overlap
from crownmap.scene.scene import Scene


def survey_windows(
    scenes: Sequence[Scene], zones: Zones | None, *, side: float = 50.0, km2: float = 0.1
) -> list[Scene]:
    """Small windows with reflectance, scattered over the scenes by a hash of their place, up to a total area."""
    windows = []
    for scene in scenes:
        spectral = scene.only(["hsi"])
        for core in _cores(spectral, side) if spectral.sources else []:
            bounds = overlap(core, scene.bounds)
            if bounds and (not zones or zones.around(core, scene.crs)):
                windows.append((hash((round(core[0]), round(core[1]))) * 2654435761 % 2**32, bounds, scene))
    windows.sort(key=lambda window: window[:2])
    areas = np.cumsum([shapely.box(*bounds).area for _, bounds, _ in windows])
    chosen = windows[: np.searchsorted(areas, km2 * 1e6) + 1]
    return [replace(scene.near(bounds), bounds=bounds) for _, bounds, scene in chosen]
