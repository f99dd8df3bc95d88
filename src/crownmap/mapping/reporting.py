"""The report page for crowns that already exist."""

from datetime import UTC, datetime

import pandas as pd

from crownmap.base.errors import collected_warnings
from crownmap.base.files import PathLike, atomic, check_suffix
from crownmap.classify.classifier import Classifier
from crownmap.classify.features import feature_table, read_samples
from crownmap.classify.methods import load_classifier
from crownmap.crowns.probabilities import read_probabilities
from crownmap.crowns.table import ID
from crownmap.mapping.placing import Crowns, as_crown_tables, place_crowns
from crownmap.mapping.summary import Stand
from crownmap.mapping.tasks import WHOLE_AREA, measure_cover
from crownmap.mapping.tiles import plan_tiles
from crownmap.report.map_page import MAX_CROWNS, MapPage
from crownmap.scene.opening import Inputs, as_scenes


def write_report(
    inputs: Inputs,
    crowns: Crowns,
    out: PathLike,
    *,
    probabilities: PathLike | None = None,
    model: PathLike | Classifier | None = None,
) -> None:
    """Draw crowns over their imagery. `model` supplies species names and typical spectra."""
    check_suffix(out, ".html")
    with collected_warnings() as warnings:
        scenes, classifier = as_scenes(inputs), load_classifier(model)
        placed = place_crowns(as_crown_tables(crowns, scenes), scenes)
        chances = read_probabilities(probabilities) if probabilities else pd.DataFrame()
    everything = pd.concat(map(pd.DataFrame, placed)).reindex(columns=["taxonID", "scientificName"]).dropna()
    names = classifier.scientific_names | dict(everything[everything["scientificName"] != ""].to_numpy())
    page, stand = MapPage(names), Stand()
    for scene, own in zip(scenes, placed):
        own = own.replace({"taxonID": {"": None}})
        reflectance = pd.DataFrame()
        if scene.files("hsi") and sum(map(len, placed)) <= MAX_CROWNS:
            reflectance = feature_table(read_samples(scene.only(["hsi"]), own, classifier.wavelengths, ()).pooled())[0]
        page.add(scene, scene.bounds, own, chances[chances.index.isin(own[ID])], reflectance)
        # Where the probabilities came from is unknown here, so the intervals are those of a new site.
        stand.add(own, chances[chances.index.isin(own[ID])] if probabilities else None, departure=1)
        for tile in plan_tiles([scene], 500, 0):
            mapped, canopy = measure_cover(tile, own)[WHOLE_AREA]
            stand.mapped_m2, stand.canopy_m2 = stand.mapped_m2 + mapped, stand.canopy_m2 + canopy
    record = {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "complete": True,
        "note": "",
        "sites": sorted({scene.site for scene in scenes}),
        "crowns_file": "the crown file",
        "summary": stand.figures(),
        "findings": [],
        "warnings": warnings,
        "inputs": [{"path": str(path)} for path in scenes.paths],
    }
    with atomic(out) as scratch:
        page.write(
            scratch, scenes, record, stand.shares.table(), stand.height_histogram(), classifier.typical_reflectance()
        )
