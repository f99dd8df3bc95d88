"""Time and memory of crownmap, beside lidR where Rscript has it.

python benchmarks/speed.py SCRATCH_FOLDER [--rscript PATH] [--only canopy points tile scaling help]
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
CHM = Path(
    os.environ.get("CROWNMAP_DATA", HERE / "../../shared/data"), "formats/NEON_D03_OSBS_DP3_399000_3284000_CHM.tif"
)
CROWNMAP = [sys.executable, "-m", "crownmap"]
# The first call loads libraries and compiled kernels, as library(lidR) does; the second is timed.
IN_PROCESS = """
import sys, time
from crownmap import delineator
from crownmap.mapping.delineation import delineate_to_file
for _ in range(2):
    start = time.perf_counter()
    count, _ = delineate_to_file(sys.argv[2], sys.argv[3], method=delineator(sys.argv[1], window=3), outlines=True)
print(count, time.perf_counter() - start)
"""
SIMULATE = """
import sys
from crownmap.simulate.stand import Stand
from crownmap.simulate.files import write_stand
write_stand(Stand(size=200, density=900), sys.argv[1], sensors=sys.argv[3:], repeat=int(sys.argv[2]))
"""


def measure(command, repeats=1):
    """The best wall seconds, the peak megabytes, and the words printed."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            words = process.stdout.read().decode().split()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {command}")
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024, words))
    return min(runs)


def simulated(folder, repeat, *sensors):
    """A simulated 200 m stand repeated each way. Another process makes it, so that this one stays small."""
    if not folder.exists():
        measure([sys.executable, "-c", SIMULATE, folder, repeat, *sensors])
    return folder


def against_lidr(label, method, source, scratch, rscript, repeats):
    out = scratch / "crowns.gpkg"
    *_, (count, inside) = measure([sys.executable, "-c", IN_PROCESS, method, source, out], repeats)
    options = ["--out", out, "--method", method, "--window", 3, "--outlines"]
    whole, memory, _ = measure([*CROWNMAP, "delineate", source, *options], repeats)
    print(f"{label}, {method}: {count} crowns, {float(inside):.2f} s in process, {whole:.2f} s whole, {memory:.0f} MB")
    if rscript:
        r_whole, r_memory, (*_, r_count, r_inside) = measure([rscript, HERE / "lidr.R", method, source, out], repeats)
        print(f"  lidR: {r_count} crowns, {float(r_inside):.2f} s in process, {r_whole:.2f} s whole, {r_memory:.0f} MB")
        print(f"  speed-up: {float(r_inside) / float(inside):.1f} in process, {r_whole / whole:.1f} whole")


def timed(label, arguments, out):
    shutil.rmtree(out, ignore_errors=True)
    seconds, memory, words = measure([*CROWNMAP, *arguments])
    count = re.search(r"([\d,]+) (trees on|crowns:)", " ".join(words))[1]
    print(f"{label}: {count} crowns, {seconds:.1f} s, {memory:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    parser.add_argument("--only", nargs="+", default=["canopy", "points", "tile", "scaling", "help"])
    given = parser.parse_args()
    scratch, out = given.scratch, given.scratch / "out"
    scratch.mkdir(parents=True, exist_ok=True)
    if "canopy" in given.only:
        for method in ("silva2016", "dalponte2016"):
            against_lidr("Real 1 km CHM", method, CHM, scratch, given.rscript, repeats=3)
    if "points" in given.only:
        cloud = simulated(scratch / "points", 4, "las") / "simulated_points.laz"
        against_lidr("5.1 million simulated points", "silva2016", cloud, scratch, given.rscript, repeats=1)
    if "tile" in given.only:
        tile = simulated(scratch / "tile", 5, "rgb", "chm", "hsi")
        timed("Detector, simulated 1 km RGB and CHM", ["delineate", *tile.glob("*.tif"), "--out", out / "c.gpkg"], out)
        timed("run, simulated 1 km tile", ["run", tile, "--out", out], out)
        print(f"  report.html: {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
    if "scaling" in given.only:
        for repeat in (6, 19):
            folder = simulated(scratch / f"heights{repeat}", repeat, "chm")
            timed(
                f"run, {(repeat / 5) ** 2:.1f} km² of simulated CHM",
                ["run", folder, "--out", out, "--method", "silva2016"],
                out,
            )
    if "help" in given.only:
        print(f"crownmap --help: {measure([*CROWNMAP, '--help'], 5)[0]:.2f} s")


if __name__ == "__main__":
    main()
