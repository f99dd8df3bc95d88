#!/usr/bin/env bash
# Every accuracy figure in docs/results.md. One to two hours on 2 cores; it resumes if interrupted.
set -euo pipefail
data=${CROWNMAP_DATA:-../shared/data}
boxes=$data/other-sites/boxes
shared=("$data/idtrees/train" --folds "$data/idtrees/folds.csv" --out "${1:-crownmap-benchmark}" --resolution 0.1
    --extra "$boxes/OSBS" --extra "$boxes/SJER" --extra "$boxes/unreferenced")

crownmap benchmark crowns "${shared[@]}"
crownmap benchmark species "${shared[@]}" --spectra "$data/other-sites/spectra.csv" --chain
