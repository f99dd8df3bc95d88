#!/usr/bin/env bash
# The accuracy figures in docs/. Several hours on 2 cores; it resumes if interrupted.
# Those of the flora are printed by recipes/flora.
set -euo pipefail
data=${CROWNMAP_DATA:-../shared/data}
out=${1:-crownmap-benchmark}
neon=$data/neon-plots
shared=("$data/idtrees/train" --folds "$data/idtrees/folds.csv" --out "$out" --resolution 0.1)

crownmap benchmark crowns "${shared[@]}"
crownmap benchmark crowns "$neon" --crowns "$neon/boxes_complete.csv" --resolution 0.1 --out "$out/six-sites" \
    --rival "$data/peers/deepforest.csv" --method detector --model bundled
python benchmarks/crowns.py # for sites left out, add --folds with the two models that recipes/README.md describes
python benchmarks/crowns.py --method detector-fast
crownmap benchmark crowns "$data/naip-urban/test" --crowns "$data/naip-urban/test_trees.gpkg" --model bundled --out "$out/naip"
python benchmarks/two_thirds.py

crownmap benchmark species "${shared[@]}" --spectra "$data/spectra" --spectra "$data/other-sites/spectra.csv" --chain
for script in allometry stands field_plots; do python -m "benchmarks.$script" "$out"; done
python benchmarks/looks.py "$out/looks"
python benchmarks/alignment.py "$out"
python benchmarks/change.py "$out/change" halves planted density sjer erased cauaxi limbs
python benchmarks/drones.py "$data"
