"""The whole chain: crowns, species, summary, report and record, in one run folder."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crownmap.base.errors import collected_warnings, some, warn
from crownmap.base.files import PathLike, check_suffix, protect_inputs, staged, write_json
from crownmap.base.progress import track
from crownmap.base.tables import write_table
from crownmap.base.version import __version__
from crownmap.classify.classifier import Classifier
from crownmap.classify.naming import Naming
from crownmap.crowns.probabilities import write_probabilities
from crownmap.crowns.table import ID
from crownmap.crowns.writing import crown_writer
from crownmap.delineate.method import Delineator
from crownmap.delineate.methods import delineator
from crownmap.report.map_page import MapPage
from crownmap.report.qgis import style_by_species
from crownmap.scene.opening import Inputs, as_scenes
from crownmap.workflows.fingerprint import file_record, fingerprint
from crownmap.workflows.mapping import classification
from crownmap.workflows.mapping.delineation import check_delineation, delineation_tasks, kept_crowns
from crownmap.workflows.mapping.engine import Engine, open_engine
from crownmap.workflows.mapping.sites import SpeciesSettings, naming_key, site_findings, site_namings
from crownmap.workflows.mapping.summary import Summary
from crownmap.workflows.mapping.tasks import Job, Task, prefixed
from crownmap.workflows.mapping.zones import read_zones

RUN_FORMAT_VERSION = 1
_FILES = ("crowns.gpkg", "crowns.parquet", "probabilities.csv", "species.csv", "aoi.csv", "report.html", "run.json")
_CORRECTION = "site-correction.json"


def map_trees(
    inputs: Inputs,
    out: PathLike,
    *,
    method: str | Delineator | None = None,
    outlines: bool = False,
    species_model: PathLike | Classifier | None = None,
    species_list: PathLike | None = None,
    correction: PathLike | bool = True,
    coverage: float = 0.9,
    aoi: PathLike | None = None,
    file_format: str = "gpkg",
    tile_size: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    note: str = "",
) -> dict[str, Any]:
    """Find and name every tree, and fill the folder `out`. Returns the run's record, which is also `run.json`.

    A run that was interrupted, or that has gained tiles, does only what is left. `note` is shown atop the report.
    """
    with collected_warnings() as warnings:
        scenes, folder = as_scenes(inputs, skip_damaged=True), Path(out)
        job, zones = Job(delineator(method), outlines), read_zones(aoi) if aoi else None
        settings = SpeciesSettings.of(species_model, species_list, correction, coverage)
        assert job.method
        check_delineation(scenes, job.method, tile_size)
        crowns_file = check_suffix(folder / f"crowns.{file_format}", ".gpkg", ".parquet").name
        options = {"species_list": species_list, "aoi": aoi}
        protect_inputs(
            [folder / name for name in (*_FILES, crowns_file)], [*filter(None, options.values()), *scenes.paths]
        )
        classifier = settings.naming.classifier
        with open_engine(scenes, folder / ".crownmap", workers=workers, scheduler=scheduler, keep=True) as engine:

            def work() -> tuple[dict[str, Naming], list[Task]]:
                tasks = delineation_tasks(engine, job, tile_size, zones, cover=True)
                namings = site_namings(engine, settings, zones)
                tasks = _with_species(tasks, namings)
                engine.complete(replace(job, namings=namings), tasks)
                return namings, tasks

            namings, tasks = engine.despite_damage(work)
            _explain_missing_species(engine, classifier)
            findings = site_findings(namings, settings)
            summary, page = Summary(zones), MapPage(classifier.scientific_names)
            with staged(folder) as scratch:
                _write_trees(tasks, namings, settings.naming, scratch / crowns_file, summary, page)
                record = {
                    "format_version": RUN_FORMAT_VERSION,
                    "crownmap_version": __version__,
                    "finished": datetime.now(UTC).isoformat(timespec="seconds"),
                    "complete": not engine.damaged,
                    "damaged_files": [str(error.path) for error in engine.damaged],
                    "sites": sorted({task.tile.scene.site for task in tasks}),
                    "crowns_file": crowns_file,
                    "delineation": {**job.method.describe(), "outlines": outlines},
                    "classification": {
                        "method": classifier.name,
                        "model": classifier.model.digest(),
                        "coverage": coverage,
                        "site_correction": settings.correct,
                    },
                    **{name: file_record(Path(path)) for name, path in options.items() if path},
                    "summary": summary.whole.figures(),
                    "findings": findings,
                    "warnings": list(warnings),
                    "note": note,
                    "inputs": _input_records(tasks),
                }
                shares = summary.whole.shares.table()
                if namings:
                    write_table(shares.round(5).reset_index(names="taxonID"), scratch / "species.csv")
                    classification.save_corrections(namings, settings, settings.correct and scratch / _CORRECTION)
                if zones:
                    summary.write_zones(scratch / "aoi.csv")
                page.write(
                    scratch / "report.html",
                    engine.scenes,
                    record,
                    shares,
                    summary.whole.height_histogram(),
                    classifier.typical_reflectance(),
                )
                write_json(scratch / "run.json", record)
                # An earlier run's files go, its record first; ours arrives last, so none vouches for another's files.
                for name in reversed(_FILES) if (folder / "run.json").exists() else ():
                    (folder / name).unlink(missing_ok=True)
            classification.save_corrections(namings, settings, correction)
            engine.prune(tasks)
    return record


def _with_species(tasks: Sequence[Task], namings: dict[str, Naming]) -> list[Task]:
    digest = next(iter(namings.values())).classifier.model.digest() if namings else ""
    named = []
    for task in tasks:
        naming = namings.get(task.tile.scene.site)
        if task.crowns and naming and not naming.classifier.obstacle(task.tile.scene):
            key = fingerprint(task.crowns.stem, naming_key(naming, digest))
            task = replace(task, species=task.crowns.with_name(f"{key}.species"))
        named.append(task)
    return named


def _explain_missing_species(engine: Engine, classifier: Classifier) -> None:
    obstacles = [classifier.obstacle(scene) for scene in engine.scenes]
    if any(obstacles):
        warn(f"Crowns are left without species: {some(filter(None, obstacles), 2)}. `crownmap train species` can help.")
    nameable = [scene for scene, obstacle in zip(engine.scenes, obstacles) if not obstacle]
    classification.warn_of_missing_reflectance(nameable, classifier)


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
