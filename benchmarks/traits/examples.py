"""Real crowns with what is known of them: leaf type from field stems or from pure stands, and living or dead."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from PIL import Image

import crownmap
from crownmap.classify.traits.views import PIXEL_M, chips_of, profiles_of, sides_of
from crownmap.flora.taxonomy import CONIFER_GENERA
from crownmap.scene.grid import Grid

DATA = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parent / "../../../shared/data"))
STORED_PIXELS = 48  # room to shift and rescale a chip
CROP_MARGIN_M = 1.0  # around the crown in the dead-crown crops, judged by eye
PURE = 0.92  # of a stand's basal area in one leaf type: its crowns are then taught as that type, and never scored
CANOPY_SHARE = 0.7  # of the height of the tallest stem nearby: a lower stem is probably hidden
NEARBY_M = 6.0
CROWNS_PER_IMAGE = 20  # of those with no stem; more would repeat the same light and stand
MIN_BOX_SCORE = 0.3
NAIP_BOX_M = (3.0, 8.0)  # its trees are points


@dataclass(frozen=True)
class Examples:
    """`table` has site, plot, source, width, length, conifer and dead (0, 1 or NaN), and `field` for a stem's label."""

    table: pd.DataFrame
    chips: np.ndarray

    @property
    def sides(self):
        return self.table[["width", "length"]].to_numpy(np.float32)

    def __getitem__(self, rows):
        rows = np.asarray(rows)
        return Examples(self.table[rows].reset_index(drop=True), self.chips[rows])


def all_examples():
    trees = inventory_trees()
    parts = [*_plot_examples(trees), *_idtrees_examples(), *_naip_examples(), _crop_examples(trees)]
    table = pd.concat([part.table for part in parts], ignore_index=True)
    return Examples(table, np.concatenate([part.chips for part in parts]))


def is_conifer(names):
    return names.str.split().str[0].isin(CONIFER_GENERA)


def inventory_trees():
    """The latest measurement of each living, identified tree."""
    rows = pd.read_parquet(DATA / "inventory/measurements.parquet").dropna(subset=["genus", "height"])
    rows = rows.sort_values(["year", "height"]).drop_duplicates("individualID", keep="last")
    rows = rows[rows["plantStatus"].str.startswith("Live") & rows["height"].between(2, 80)]
    return rows.assign(conifer=is_conifer(rows["genus"]))


def _pure_stands(trees, by):
    """1 or 0 for each site or plot whose upper canopy is nearly all conifer or broadleaf."""
    trees = trees[trees["height"] >= trees.groupby("plotID")["height"].transform("quantile", 0.9) / 2]
    area = trees["stemDiameter"] ** 2
    share = (area * trees["conifer"]).groupby(trees[by]).sum() / area.groupby(trees[by]).sum()
    return share[((share >= PURE) | (share <= 1 - PURE)) & (area.groupby(trees[by]).count() >= 5)].round()


def _examples(scene, boxes, **columns):
    grid = scene.grid(PIXEL_M)
    chips = chips_of(scene.read_rgb(grid), grid, boxes, STORED_PIXELS)
    table = pd.DataFrame(sides_of(boxes), columns=["width", "length"]).assign(**columns)
    return Examples(table, np.rint(chips * 255).astype(np.uint8))


def _canopy_stems():
    stems = pd.read_csv(DATA / "neon-plots/stems.csv").dropna(subset=["height", "scientificName"])
    stems = stems[~stems["canopyPosition"].isin(["Full shade", "Mostly shaded"])]
    kept = []
    for _, plot in stems.groupby("plotID"):
        x, y, height = plot[["itcEasting", "itcNorthing", "height"]].to_numpy().T
        tallest = (height * (np.hypot(x - x[:, None], y - y[:, None]) < NEARBY_M)).max(axis=1)
        sunlit = plot["canopyPosition"].isin(["Full sun", "Open grown"])
        kept.append(plot[sunlit | (height >= CANOPY_SHARE * np.maximum(tallest, np.quantile(height, 0.75)))])
    stems = pd.concat(kept)
    alive = stems["plantStatus"].fillna("Live").str.startswith("Live")
    return stems.assign(conifer=is_conifer(stems["scientificName"]), alive=alive)


def _plot_examples(trees):
    """Model-labelled boxes on NEON's plots: DeepForest's, or our detector's on the images that it lacks."""
    stems, random = _canopy_stems(), np.random.default_rng(0)
    pure_plots, pure_sites = _pure_stands(trees, "plotID"), _pure_stands(trees, "siteID")
    drawn = pd.read_csv(DATA / "peers/deepforest.csv").query(f"score >= {MIN_BOX_SCORE}").groupby("image_path")
    for path, site in pd.read_csv(DATA / "neon-plots/images.csv")[["image_path", "siteID"]].to_numpy():
        (scene,) = crownmap.open_scenes(DATA / "neon-plots" / path, resolution=0.1)
        if path in drawn.groups:
            pixels = drawn.get_group(path)[["xmin", "ymin", "xmax", "ymax"]].to_numpy()
            boxes = Grid(scene.bounds[0], scene.bounds[3], 0.1, 0, 0).to_map(pixels)
        else:
            boxes = crownmap.find_crowns(scene).bounds.to_numpy()
        plot = match[0] if (match := re.search(rf"{site}_\d{{3}}", path)) else path
        own = stems[(stems["siteID"] == site) & ("unplaced" not in path)]
        places = own[["itcEasting", "itcNorthing"]].to_numpy()
        within = ((places >= boxes[:, None, :2]) & (places <= boxes[:, None, 2:])).all(axis=2)
        count, conifers, living = (within @ np.asarray(v, int) for v in (np.ones(len(own)), own.conifer, own.alive))
        field = (count > 0) & (living == count) & ((conifers == 0) | (conifers == count))
        stand = pure_plots.get(plot, np.nan if plot in set(trees["plotID"]) else pure_sites.get(site, np.nan))
        examples = _examples(
            scene,
            boxes,
            site=site,
            plot=plot,
            source="plots",
            field=field,
            conifer=np.where(field, conifers > 0, stand),
            dead=np.where(field, 0, np.nan),
        )
        yield examples[field | ((count == 0) & (random.permutation(len(boxes)) < CROWNS_PER_IMAGE))]


def _idtrees_plots():
    """Each plot with its labelled boxes. A tree that a plot's edge cuts in two keeps its larger part."""
    folder = DATA / "idtrees/train"
    crowns = pd.concat(
        gpd.read_file(path).set_crs(None, allow_override=True) for path in sorted(folder.glob("ITC/*.shp"))
    )
    crowns = crowns.iloc[np.argsort(-crowns.area.to_numpy(), kind="stable")].drop_duplicates("indvdID")
    crowns = crowns.merge(pd.read_csv(folder / "Field/train_data.csv").drop_duplicates("indvdID"), on="indvdID")
    crowns = crowns[crowns["plantStatus"].str.startswith("Live") & (crowns.area >= 1)]
    for scene in crownmap.open_scenes(folder / "RemoteSensing", join=False):
        west, south, east, north = scene.bounds
        inside = crowns.centroid.x.between(west, east) & crowns.centroid.y.between(south, north)
        if inside.any():
            yield scene, crowns[inside].bounds.to_numpy(), is_conifer(crowns["scientificName"][inside]).to_numpy(float)
        crowns = crowns[~inside]


def _idtrees_examples():
    for scene, boxes, conifer in _idtrees_plots():
        about = {"site": scene.site, "plot": scene.name, "source": "idtrees"}
        yield _examples(scene, boxes, **about, field=True, conifer=conifer, dead=0.0)


def idtrees_profiles():
    """The canopy profiles of the crowns of `_idtrees_examples`, in their order, from the points alone."""
    profiles = []
    for scene, boxes, _ in _idtrees_plots():
        grid = scene.grid(1.0)
        profiles.append(profiles_of(scene.only(["las"]).read_height(grid), grid, boxes))
    return np.concatenate(profiles)


def _naip_examples():
    """City trees at 60 cm, all taken to be alive."""
    random = np.random.default_rng(0)
    for split in ("val", "test"):
        points = gpd.read_file(DATA / f"naip-urban/{split}_trees.gpkg")
        for path in sorted((DATA / "naip-urban" / split).glob("*.tif")):
            (scene,) = crownmap.open_scenes(path)
            west, south, east, north = scene.bounds
            places = points.to_crs(scene.crs).cx[west:east, south:north].get_coordinates().to_numpy()
            places = random.permutation(places)[:CROWNS_PER_IMAGE]
            radii = random.uniform(*NAIP_BOX_M, (len(places), 1)) / 2
            about = {"site": "NAIP " + path.stem.rsplit("_", 2)[0], "plot": path.stem, "source": "naip"}
            boxes = np.hstack([places - radii, places + radii])
            yield _examples(scene, boxes, **about, field=False, conifer=np.nan, dead=0.0)


def _crop_examples(trees):
    crops = pd.read_parquet(DATA / "dead-crowns.parquet").drop_duplicates("jpeg").reset_index(drop=True)
    chips, sides = [], []
    for content in crops["jpeg"]:
        image = Image.open(io.BytesIO(content)).convert("RGB").reduce(2)  # from 10 cm
        grid = Grid(0, 0, PIXEL_M, *image.size)
        box = np.array([grid.bounds])
        chips.append(chips_of(np.moveaxis(np.asarray(image, np.float32), 2, 0) / 255, grid, box, STORED_PIXELS)[0])
        sides.append(np.maximum(sides_of(box)[0] - 2 * CROP_MARGIN_M, 1))
    table = pd.DataFrame(sides, columns=["width", "length"]).assign(
        site=crops["siteID"],
        plot=crops["siteID"],
        source="crops",
        field=False,
        conifer=crops["siteID"].map(_pure_stands(trees, "siteID")).where(~crops["dead"]),
        dead=crops["dead"].astype(float),
    )
    return Examples(table, np.rint(np.array(chips) * 255).astype(np.uint8))
