"""The whole chain: from inputs to crowns, their species and a run folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from crownmap.base.errors import collected_warnings, some, warn
from crownmap.base.files import PathLike, check_suffix, protect_inputs
from crownmap.classify.classifier import Classifier
from crownmap.classify.naming import Naming
from crownmap.delineate.method import Delineator
from crownmap.delineate.methods import delineator
from crownmap.engine.keys import file_record, fingerprint
from crownmap.mapping import classification
from crownmap.mapping.delineation import check_delineation, delineation_tasks
from crownmap.mapping.engine import Engine, open_engine
from crownmap.mapping.run_folder import RUN_FILES, write_run
from crownmap.mapping.sites import SpeciesSettings, naming_key, site_findings, site_namings
from crownmap.mapping.tasks import Job, Task
from crownmap.mapping.zones import read_zones
from crownmap.scene.opening import Inputs, as_scenes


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
            [folder / name for name in (*RUN_FILES, crowns_file)], [*filter(None, options.values()), *scenes.paths]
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
            facts = {
                "delineation": {**job.method.describe(), "outlines": outlines},
                **{name: file_record(Path(path)) for name, path in options.items() if path},
                "findings": site_findings(namings, settings),
                "warnings": warnings,
                "note": note,
            }
            record = write_run(folder / crowns_file, engine, tasks, namings, settings, zones, facts)
            classification.save_corrections(namings, settings, correction)
            engine.prune(tasks)
    return record


def _with_species(tasks: Sequence[Task], namings: dict[str, Naming]) -> list[Task]:
    named = []
    for task in tasks:
        naming = namings.get(task.tile.scene.site)
        if task.crowns and naming and not naming.classifier.obstacle(task.tile.scene):
            key = fingerprint(task.crowns.stem, naming_key(naming))
            task = replace(task, species=task.crowns.with_name(f"{key}.species"))
        named.append(task)
    return named


def _explain_missing_species(engine: Engine, classifier: Classifier) -> None:
    obstacles = [classifier.obstacle(scene) for scene in engine.scenes]
    if any(obstacles):
        warn(f"Crowns are left without species: {some(filter(None, obstacles), 2)}. `crownmap train species` can help.")
    nameable = [scene for scene, obstacle in zip(engine.scenes, obstacles) if not obstacle]
    classification.warn_of_missing_reflectance(nameable, classifier)
