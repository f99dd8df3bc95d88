"""How well crowns are found at places that the detector never saw.

python benchmarks/crowns.py [PART]... [--method NAME] [--model FILE] [--folds A.model B.model]

The folds are the models of `recipes/detector` that lack some sites each. Without them, parts that need a site to be
left out use the one model, and say so.
"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import crown_sets as sets
import numpy as np
import pandas as pd
import planting
import rasterio
import shapely
from measuring import DATA

import crownmap
from crownmap.score.folds import bootstrap
from crownmap.score.matching import best_matching, detections, point_detections

FAULTS = DATA / "faults"


def boxes_found(crowns, place):
    return int((detections(shapely.bounds(place.shapes), crowns.bounds.to_numpy().reshape(-1, 4)) >= 0).sum())


def outlines_found(crowns, place):
    found = crowns.geometry.to_numpy()
    rows, columns = shapely.STRtree(found).query(place.shapes, "intersects")
    common = shapely.area(shapely.intersection(place.shapes[rows], found[columns]))
    overlap = common / (shapely.area(place.shapes[rows]) + shapely.area(found[columns]) - common)
    return int((best_matching(rows, columns, 1.0 * (overlap >= 0.5), len(place.shapes))[0] >= 0).sum())


def tops_of(crowns):
    return crowns[["top_x", "top_y"]].to_numpy()


def points_found(crowns, place, within=6.0):
    return int((point_detections(shapely.get_coordinates(place.shapes), tops_of(crowns), within) >= 0).sum())


def report(label, places, find, count=boxes_found):
    """F1 with its interval over plots, boxes a crown, and the same for each site."""
    found = [(place, find(place)) for place in places]
    rows = [(place.site, count(crowns, place), len(place.shapes), len(crowns)) for place, crowns in found]
    table = pd.DataFrame(rows, columns=["site", "hits", "true", "boxes"])

    def f1(own):
        return 2 * own["hits"].sum() / (own["true"].sum() + own["boxes"].sum())

    low, high = bootstrap(lambda rows: {"f1": f1(table.iloc[rows])}, list(map(str, table.index)))["f1"]
    total, sites = (
        table.sum(),
        {site: (f1(own), own["boxes"].sum() / own["true"].sum()) for site, own in table.groupby("site")},
    )
    print(
        f"{label}: F1 {f1(table):.3f} ({low:.2f}-{high:.2f}), recall {total['hits'] / total['true']:.2f}, "
        f"{total['boxes'] / total['true']:.2f} boxes for each of {total['true']} crowns on {len(table)} plots",
        flush=True,
    )
    if len(sites) > 1:
        scores, counts = np.array(list(sites.values())).T
        print("  " + ", ".join(f"{site} {score:.2f} x{count:.2f}" for site, (score, count) in sites.items()))
        counted = ((counts >= 0.75) & (counts <= 1.3)).sum()
        print(f"  mean of sites {scores.mean():.3f}; {counted} of {len(sites)} have 0.75 to 1.3 boxes a crown")


class Parts:
    """Each method is one part of the benchmark."""

    def __init__(self, detector, folds, folder):
        self.detector, self.folds, self.folder = detector, folds, folder
        self.unseen = "sites left out" if folds else "sites not left out"

    def _stranger(self, site):
        """A model that learnt from no plot of a site, or None."""
        strangers = (own for own in self.folds if not any(site in plot for plot in own.manifest.training_plots))
        return next(strangers, None) if self.folds else self.detector

    def _by_stranger(self, sensors=("rgb", "chm", "las"), **options):
        return lambda place: self._stranger(place.site).delineate(place.scene.only(sensors), **options)

    def six(self):
        places = dict(sets.six_sites())
        report("Six sites", places.values(), lambda place: self.detector.delineate(place.scene))
        if self.folds:
            report(f"Six sites, {self.unseen}", places.values(), self._by_stranger())

    def points(self):
        places = list(sets.point_plots())
        report(f"Points alone, {self.unseen}", places, self._by_stranger())

    def both(self):
        places = list(sets.plots_with_both(self.folder))
        for sensors in (["rgb"], ["las"], ["rgb", "las"]):
            report(f"{' and '.join(sensors)}, {self.unseen}", places, self._by_stranger(sensors))

    def naip(self):
        report("NAIP test", list(sets.city_trees()), lambda place: self.detector.delineate(place.scene), points_found)

    def palms(self):
        for name in ("indonesia-oil-palm", "malaysia-oil-palm"):
            once = matched = palms = 0
            for place in sets.world_set(name, self.folder):
                crowns = self._stranger(name).delineate(place.scene)
                west, south, east, north = shapely.bounds(place.shapes).T[..., None]
                x, y = tops_of(crowns).T
                under = np.hypot((2 * x - west - east) / (east - west), (2 * y - south - north) / (north - south)) < 0.8
                once, palms = once + (under.sum(axis=1) == 1).sum(), palms + len(west)
                matched += boxes_found(crowns, place)
            print(f"{name}, {self.unseen}: {once / palms:.3f} of {palms} found once; recall {matched / palms:.3f}")

    def outlines(self):
        england = sets.world_set("new-england-naip", self.folder, site="HARV", images="HARV", true_pixel=0.3)
        report(f"Outlines, New England, {self.unseen}", list(england), self._by_stranger(outlines=True), outlines_found)
        places = list(sets.world_set("chm-luquillo", self.folder))
        for name, method in (("detector", self.detector), ("dalponte2016", crownmap.delineator("dalponte2016"))):
            report(
                f"Outlines, Luquillo, {name}",
                places,
                lambda p, m=method: m.delineate(p.scene, outlines=True),
                outlines_found,
            )

    def cover(self):
        rows = []
        for site, scene, _ in sets.cover_plots(self.folder):
            if detector := self._stranger(site):
                heights = scene.read_height(scene.height_grid())
                picture = scene.only(["rgb"])
                seen = detector.detect(picture).canopy[np.isfinite(picture.read_rgb(picture.height_grid())[0])].mean()
                rows.append((site, (heights[np.isfinite(heights)] >= 2).mean(), seen))
        table = pd.DataFrame(rows, columns=["site", "true", "seen"])
        errors, guessed = table["seen"] - table["true"], (table["true"] - table["true"].median()).abs().mean()
        print(
            f"Cover on {len(table)} plots, {self.unseen}: error {errors.abs().mean():.3f}; of a constant {guessed:.3f}"
        )
        print("  bias:", errors.groupby(table["site"]).mean().round(2).to_dict())

    def small(self):
        truth = pd.read_csv(FAULTS / "young-plantation/truth-input.csv")[["x", "y"]].to_numpy()
        cases = [("young-plantation", FAULTS / "young-plantation/input", truth, 2.0, 1.0)]
        for index, (name, kind) in enumerate(planting.PLANTINGS.items()):
            model, places = planting.planting(*kind)
            path = sets.write_raster(self.folder / f"chm{index}.tif", model[None], sets.ANY_CORNER, kind[3])
            least = 0.5 if "saplings" in name else 2.0
            cases.append((f"Simulated {name}", path, places + sets.ANY_CORNER, least, min(kind[0]) / 2))
        for name, path, places, least, within in cases:
            crowns = replace(self.detector, min_height=least).delineate(crownmap.open_scenes(path)[0])
            hits = (point_detections(places, tops_of(crowns), within) >= 0).sum()
            print(f"{name}: {hits} of {len(places)} found, {len(crowns) - hits} false")

    def grid(self):
        whole = tops_of(crownmap.find_crowns(FAULTS / "grid-whole", method=self.detector))
        with rasterio.open(FAULTS / "grid-whole/a.tif") as model:
            corner = model.bounds.left + 1, model.bounds.top + 2
            moved = sets.write_raster(self.folder / "moved_chm.tif", model.read(), corner, 1, model.crs)
        for name, path, shift in (("half a cell", FAULTS / "grid-half-cell", 0.5), ("whole cells", moved, (1, 2))):
            tops = tops_of(crownmap.find_crowns(path, method=self.detector)) - shift
            kept = (point_detections(whole, tops, 1.5) >= 0).mean()
            print(f"Grid moved by {name}: {kept:.3f} of {len(whole)} tops stay")

    def infrared(self):
        clean, given = (FAULTS / "colour-infrared" / name for name in ("clean", "input"))
        scenes = crownmap.open_scenes(clean), crownmap.open_scenes(given, bands="nir,red,green")
        print("Crowns from RGB and from colour infrared:", *(len(self.detector.delineate(own[0])) for own in scenes))

    def built(self):
        false = things = 0
        for seed, (name, _) in enumerate(sets.six_sites()):
            colours, shapes = planting.built_over(sets.picture(sets.NEON / name), seed)
            (scene,) = crownmap.open_scenes(sets.write_raster(self.folder / "town.tif", colours, sets.ANY_CORNER, 0.1))
            painted = shapely.union_all(sets.placed(shapes, sets.ANY_CORNER, 0.1)).buffer(-0.5)
            false += shapely.contains_xy(painted, *tops_of(self.detector.delineate(scene)).T).sum()
            things += len(shapes)
        print(f"Simulated roofs, roads and ponds: {false} crowns on {things}")


def main():
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(names))
    parser.add_argument("--method", default="detector")
    parser.add_argument("--model")
    parser.add_argument("--folds", nargs="+", default=[])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    detector, *folds = (crownmap.delineator(given.method, model=path) for path in (given.model, *given.folds))
    with tempfile.TemporaryDirectory() as folder:
        for name in given.parts or names:
            getattr(Parts(detector, folds, Path(folder)), name)()


if __name__ == "__main__":
    main()
