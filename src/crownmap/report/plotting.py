"""A scene with its crowns, for notebooks."""

import geopandas as gpd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from crownmap.base.errors import CrownmapError
from crownmap.crowns.table import in_crs
from crownmap.report.palette import DISTINCT, UNKNOWN, colours_for
from crownmap.report.pictures import layers_of, picture
from crownmap.scene.scene import Scene

_MAX_PIXELS = 2000


def plot(
    scene: Scene, crowns: gpd.GeoDataFrame | None = None, *, layer: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a scene's 'rgb', 'false' (colour) or 'height', with crowns coloured by `taxonID` where they have one."""
    layer = layer or layers_of(scene)[0]
    if layer not in layers_of(scene):
        raise CrownmapError(f"{scene.name} has no '{layer}' to draw. It has {', '.join(layers_of(scene))}.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(8, 7), layout="constrained").add_subplot()
    west, south, east, north = scene.bounds
    grid = scene.grid(max(max(east - west, north - south) / _MAX_PIXELS, 0.1))
    left, bottom, right, top = grid.bounds
    ax.imshow(picture(scene, layer, grid), extent=(left, right, bottom, top))
    shown = None if crowns is None else in_crs(crowns, scene.crs).cx[west:east, south:north]  # type: ignore[misc]
    if shown is not None and len(shown):
        colours = colours_for(shown["taxonID"].value_counts().index) if "taxonID" in shown else {}
        edges = [colours.get(taxon, UNKNOWN) for taxon in shown["taxonID"]] if colours else DISTINCT[0]
        shown.boundary.plot(ax=ax, color=edges, linewidth=1.2)
        if colours:
            patches = [
                Patch(facecolor=c, edgecolor="grey", label=name.replace("$", r"\$")) for name, c in colours.items()
            ]
            ax.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set(xlim=(west, east), ylim=(south, north), xlabel="Easting (m)", ylabel="Northing (m)")
    ax.set_title(scene.name, parse_math=False)
    ax.ticklabel_format(useOffset=False, style="plain")
    return ax
