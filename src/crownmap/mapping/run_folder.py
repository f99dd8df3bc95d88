"""Writing a run's finished tiles as its crowns, tables, report and record."""

from collections.abc import Sequence
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crownmap.base.files import staged, write_json
from crownmap.base.progress import track
from crownmap.base.tables import write_table
from crownmap.base.version import __version__
from crownmap.classify.naming import Naming
from crownmap.crowns.probabilities import write_probabilities
from crownmap.crowns.table import ID
from crownmap.crowns.writing import crown_writer
from crownmap.engine.keys import file_record
from crownmap.mapping import classification
from crownmap.mapping.delineation import kept_crowns
from crownmap.mapping.engine import Engine
from crownmap.mapping.sites import SpeciesSettings
from crownmap.mapping.summary import Summary
from crownmap.mapping.tasks import Task, prefixed
from crownmap.mapping.zones import Zones
from crownmap.report.map_page import MapPage
from crownmap.report.qgis import style_by_species

RUN_FORMAT_VERSION = 1
RUN_FILES = ("crowns.gpkg", "crowns.parquet", "probabilities.csv", "species.csv", "aoi.csv", "report.html", "run.json")
_CORRECTION = "site-correction.json"


def write_run(
    crowns_path: Path,
    engine: Engine,
    tasks: Sequence[Task],
    namings: dict[str, Naming],
    settings: SpeciesSettings,
    zones: Zones | None,
    facts: dict[str, Any],
) -> dict[str, Any]:
    """Fill the folder of `crowns_path`, in place of an earlier run. Returns the record, which includes `facts`."""
    folder, classifier = crowns_path.parent, settings.naming.classifier
    summary, page = Summary(zones), MapPage(classifier.scientific_names)
    with staged(folder) as scratch:
        _write_trees(tasks, namings, settings.naming, scratch / crowns_path.name, summary, page)
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "crownmap_version": __version__,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "complete": not engine.damaged,
            "damaged_files": [str(error.path) for error in engine.damaged],
            "sites": sorted({task.tile.scene.site for task in tasks}),
            "crowns_file": crowns_path.name,
            "classification": {
                "method": classifier.name,
                "model": classifier.digest,
                "coverage": settings.naming.coverage,
                "site_correction": settings.correct,
            },
            **deepcopy(facts),
            "summary": summary.whole.figures(),
            "inputs": _input_records(tasks),
        }
        shares, heights = summary.whole.shares.table(), summary.whole.height_histogram()
        if namings:
            write_table(shares.round(5).reset_index(names="taxonID"), scratch / "species.csv")
            classification.save_corrections(namings, settings, settings.correct and scratch / _CORRECTION)
        if zones:
            summary.write_zones(scratch / "aoi.csv")
        page.write(scratch / "report.html", engine.scenes, record, shares, heights, classifier.typical_reflectance())
        write_json(scratch / "run.json", record)
        # An earlier run's files go, its record first; ours arrives last, so none vouches for another's files.
        for name in reversed(RUN_FILES) if (folder / "run.json").exists() else ():
            (folder / name).unlink(missing_ok=True)
    return record


def _write_trees(
    tasks: Sequence[Task], namings: dict[str, Naming], plain: Naming, path: Path, summary: Summary, page: MapPage
) -> None:
    """Stream every tile to the crown file and the probability table, counting it for the summary and the page."""
    nothing = classification.no_species(plain)
    with crown_writer(path, (task.tile.scene.crs for task in tasks)) as writer:
        for task in track(tasks, "Writing"):
            crowns = kept_crowns(task)
            species = classification.kept_species(task).loc[crowns[ID]] if task.species else nothing
            probabilities = prefixed(species, "p:")
            crowns = classification.with_species(crowns, species)
            writer.write(crowns)
            write_probabilities(probabilities, path.with_name("probabilities.csv"), append=task is not tasks[0])
            correction = namings[task.tile.scene.site].correction if task.species else None
            summary.add(
                task, crowns, probabilities if task.species else None, correction.departure if correction else 0
            )
            page.add(task.tile.scene, task.tile.core, crowns, probabilities, prefixed(species, "r:"))
    if path.suffix == ".gpkg":
        style_by_species(path, page.taxa_by_frequency(), plain.classifier.scientific_names)


def _input_records(tasks: Sequence[Task]) -> list[dict[str, Any]]:
    sources = {source.path: source for task in tasks for source in task.tile.scene.sources}
    return [{"sensor": source.sensor, **file_record(path)} for path, source in sources.items()]
