"""Time and memory of crownmap, beside lidR where Rscript has it.

python benchmarks/speed.py SCRATCH_FOLDER [--rscript PATH] [--only PART...]
"""

import argparse
import shutil
import sys
from pathlib import Path

from measuring import CROWNMAP, DATA, HERE, bytes_read, measure, simulated

CHM = DATA / "formats/NEON_D03_OSBS_DP3_399000_3284000_CHM.tif"
PARTIAL_CHM = "formats/NEON_D16_ABBY_*_CHM.tif"  # less work for the same start-up
CANOPY_OPTIONS = ["--window", 3, "--outlines"]
FAST = ["--method", "detector-fast"]  # where reading is timed, which the default detector would hide
BY_BAND = """
import sys, h5py
with h5py.File(sys.argv[1]) as source, h5py.File(sys.argv[2], "w") as target:
    source.copy("SIMU/Reflectance/Metadata", target.create_group("SIMU/Reflectance"))
    old = source["SIMU/Reflectance/Reflectance_Data"]
    cube = old[()]
    new = target.create_dataset(old.name, old.shape, old.dtype, chunks=(*old.shape[:2], 1), compression=1)
    new.attrs.update(old.attrs)
    for band in range(old.shape[2]):
        new[:, :, band] = cube[:, :, band]
"""


class Parts:
    """Each method is one part of the benchmark."""

    def __init__(self, scratch, rscript):
        self.scratch, self.rscript, self.out = scratch, rscript, scratch / "out"

    def _against_lidr(self, label, method, source, repeats):
        out, theirs = self.scratch / "crowns.gpkg", self.scratch / "lidr.gpkg"
        arguments = ["delineate", source, "--out", out, "--method", method, *CANOPY_OPTIONS]
        now = measure([*CROWNMAP, *arguments], repeats)
        print(f"{label}, {method}: {now.crowns} crowns, {now}")
        if self.rscript:
            lidr = measure([self.rscript, HERE / "lidr.R", method, source, theirs], max(repeats // 2, 1))
            print(f"  lidR: {lidr.printed.split()[-2]} crowns, {lidr}; {lidr.seconds / now.seconds:.1f} times as long")

    def _run(self, source, *options):
        return measure([*CROWNMAP, "run", source, "--out", self.out, *options], fresh=self.out)

    def _tile(self):
        """The simulated 1 km tile, once every kernel that it needs has been compiled."""
        small = simulated(self.scratch / "small", 1, "rgb", "chm", "hsi")
        self._run(small, *FAST)
        return simulated(self.scratch / "tile", 5, "rgb", "chm", "hsi")

    def canopy(self):
        self._against_lidr("Real 1 km CHM", "silva2016", CHM, repeats=5)
        self._against_lidr("Real 1 km CHM, 38% empty", "silva2016", next(DATA.glob(PARTIAL_CHM)), repeats=5)
        self._against_lidr("Real 1 km CHM", "dalponte2016", CHM, repeats=3)

    def points(self):
        cloud = simulated(self.scratch / "points", 4, "las") / "simulated_points.laz"
        self._against_lidr("5.1 million simulated points", "silva2016", cloud, repeats=1)
        for name in ("points-whole", "points-far-noise.laz", "points-corridor.laz"):
            arguments = ["delineate", DATA / "faults" / name, "--out", self.scratch / "crowns.gpkg"]
            print(f"{name}: {measure([*CROWNMAP, *arguments, '--method', 'silva2016'])}")

    def tile(self):
        now = self._run(tile := self._tile())
        print(f"run, simulated 1 km tile: {now.crowns} crowns, {now}")
        listed = self.scratch / "species.txt"
        listed.write_text("Pinus palustris\nQuercus rubra\nAcer rubrum\n")
        again = measure([*CROWNMAP, "run", tile, "--out", self.out, "--species-list", listed])
        print(f"  again with a species list: {again}")

    def reads(self):
        tile = self._tile()
        cube, run = tile / "simulated_reflectance.h5", [*CROWNMAP, "run", tile, "--out", self.out, *FAST]
        listed = self.scratch / "species.txt"
        listed.write_text("Quercus alba\nLiriodendron tulipifera\n")
        shutil.rmtree(self.out, ignore_errors=True)
        for label, options in {"run": [], "resumed": [], "another list": ["--species-list", listed]}.items():
            read = bytes_read([*run, *options], cube, self.scratch)
            print(f"Reflectance read, {label}: {read:,} bytes, {read / cube.stat().st_size:.3f} times the file")

    def layouts(self):
        tile, by_band = self._tile(), self.scratch / "by-band"
        if not by_band.exists():
            shutil.copytree(tile, by_band, ignore=shutil.ignore_patterns("*.h5"))
            name = "simulated_reflectance.h5"
            measure([sys.executable, "-c", BY_BAND, tile / name, by_band / name])
        usual, banded, alone = (self._run(*own, *FAST) for own in ([tile], [by_band], [tile, "--workers", 1]))
        print(f"run with detector-fast, HDF5 chunked by window: {usual}")
        print(f"  chunked by band: {banded}; {banded.seconds / usual.seconds:.2f} times as long")
        print(f"  with one worker: {alone}; {alone.seconds / usual.seconds:.2f} times as long")

    def detector(self):
        images = simulated(self.scratch / "images", 5, "rgb", "chm")
        for method in ("detector-fast", "detector"):
            cost = measure([*CROWNMAP, "delineate", images, "--method", method, "--out", self.scratch / "crowns.gpkg"])
            print(f"{method}, simulated 1 km of RGB and CHM: {cost.crowns} crowns, {cost}", flush=True)

    def scaling(self):
        for repeat in (6, 19):
            cost = self._run(simulated(self.scratch / f"heights{repeat}", repeat, "chm"), "--method", "silva2016")
            print(f"run, {(repeat / 5) ** 2:.1f} km² of simulated CHM: {cost.crowns} crowns, {cost}")

    def label(self):
        from label_input import write_label_input

        print(f"label, 100,000 simulated crowns: {measure([*CROWNMAP, *write_label_input(self.scratch / 'label')])}")

    def help(self):
        print(f"crownmap --help: {measure([*CROWNMAP, '--help'], 5).seconds:.2f} s")


def main():
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    given = parser.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    parts = Parts(given.scratch.absolute(), given.rscript)
    for name in given.only:
        getattr(parts, name)()


if __name__ == "__main__":
    main()
