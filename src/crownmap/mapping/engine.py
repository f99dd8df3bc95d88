"""The tiling engine behind delineate, classify and run: it plans, resumes, and carries on past damaged files."""

import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from crownmap.base.errors import CrownmapError, UnreadableFileError, warn
from crownmap.base.progress import task as progress
from crownmap.engine.keys import fingerprint, source_prints
from crownmap.mapping.tasks import Job, Task, build_surfaces, do_task
from crownmap.mapping.workers import Runner, runner
from crownmap.scene.grid import grown, overlap
from crownmap.scene.opening import Scenes
from crownmap.scene.points import PointSource
from crownmap.scene.scene import Scene
from crownmap.scene.source import Source

Result = TypeVar("Result")


class _DamageFoundError(Exception):
    """Files proved damaged and were dropped, so the work must be planned again."""


@dataclass
class Engine:
    """`scenes` loses the files that prove damaged; `damaged` lists them."""

    scenes: list[Scene]
    folder: Path
    run_tasks: Runner
    damaged: list[UnreadableFileError] = field(default_factory=list)
    _prints: dict[Path, str] = field(default_factory=dict)

    def kept(self, kind: str, scenes: Sequence[Scene], reach: tuple, *settings: Any) -> Path:
        """The file for a result, named by all that it depends on. A change of any of that names another file."""
        sources = [source for scene in scenes for source in scene.sources]
        self._prints |= source_prints(source for source in sources if source.path not in self._prints)
        places = [(scene.crs, overlap(scene.bounds, grown(reach, 100)), scene.height_cell) for scene in scenes]
        return self.folder / f"{fingerprint([self._prints[s.path] for s in sources], places, reach, settings)}.{kind}"

    def each(self, label: str, work: Callable, shared: Any, items: Sequence[Any], km2: Sequence[float] = ()) -> list:
        """Run `work(shared, item)` on the workers for every item."""
        results: list[Any] = [None] * len(items)
        sizes = km2 or [1] * len(items)
        with progress(label, sum(sizes), "km²" if km2 else "") as advance:

            def done(index: int, result: Any) -> None:
                results[index] = result
                advance(sizes[index])

            self.run_tasks(work, shared, items, done)
        if errors := {error.path: error for error in results if isinstance(error, UnreadableFileError)}:
            self.drop(list(errors.values()))
            raise _DamageFoundError
        return results

    def complete(self, job: Job, tasks: Sequence[Task]) -> None:
        """Do the tasks whose files are not yet there."""
        pending = [task for task in tasks if not all(file.exists() for file in task.files)]
        scenes = [scene for task in pending for scene in (task.tile.scene, *(scene for scene, _ in task.given))]
        clouds = {source.path: (source, scene.crs) for scene in scenes for source in scene.files("las")}
        self.each("Reading points", build_surfaces, None, list(clouds.values()))
        resumed = f" ({len(tasks) - len(pending)} of {len(tasks)} tiles were kept)" if len(pending) < len(tasks) else ""
        self.each(f"Mapping{resumed}", do_task, job, pending, [task.tile.km2 for task in pending])
        if not all(file.exists() for task in pending for file in task.files):
            raise CrownmapError(f"The workers' results did not appear in {self.folder}. It must be on a shared disk.")

    def despite_damage(self, work: Callable[[], Result]) -> Result:
        """Repeat `work` until it meets no further damaged file. Finished tiles are not done again."""
        while True:
            try:
                return work()
            except _DamageFoundError:
                continue

    def drop(self, errors: Sequence[UnreadableFileError]) -> None:
        """Go on without these files if they are some tiles among several; otherwise raise."""
        lost = {error.path.absolute() for error in errors}
        remaining = [replace(s, sources=tuple(f for f in s.sources if f.path not in lost)) for s in self.scenes]
        self.scenes = [scene for scene in remaining if scene.sources]
        intact = [source for scene in self.scenes for source in scene.sources]
        for error in errors:
            if not _one_among_tiles(error.path, intact):
                raise error
        for error in errors:
            warn(f"{error} The rest is mapped without it.")
        self.damaged += errors

    def prune(self, tasks: Sequence[Task]) -> None:
        """Delete kept results that no task uses."""
        wanted = {file for task in tasks for file in task.files}
        for file in self.folder.iterdir():
            if file.suffix in (".crowns", ".species", ".cover") and file not in wanted:
                file.unlink()


def _one_among_tiles(path: Path, intact: Sequence[Source]) -> bool:
    """Whether a file is one of several tiles, as opposed to one sensor of the only plot."""
    pattern = re.sub(r"\d+", "", path.name)
    has_sibling = any(re.sub(r"\d+", "", s.path.name) == pattern and s.path.stem != path.stem for s in intact)
    return has_sibling or max(Counter(source.sensor for source in intact).values(), default=0) > 1


@contextmanager
def open_engine(
    scenes: Scenes, folder: Path, *, workers: int | None = None, scheduler: str | None = None, keep: bool = False
) -> Iterator[Engine]:
    """An engine that keeps its work in `folder`. The folder goes on success unless `keep`, and if nothing was done."""
    from filelock import FileLock, Timeout

    folder = folder.absolute()
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock", timeout=0)
        lock.acquire()
    except Timeout as error:
        raise CrownmapError(
            f"Another run is writing in {folder.parent}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise CrownmapError(f"Cannot write in {folder.parent}: {error.strerror}. Choose another --out.") from error
    finished = False
    try:
        for leftover in [*folder.glob(".partial-*"), *(folder.parent.glob(".partial-*") if keep else [])]:
            shutil.rmtree(leftover, ignore_errors=True)
        with runner(workers, scheduler) as run_tasks:
            engine = Engine([_portable(scene, folder) for scene in scenes], folder, run_tasks)
            engine.drop(scenes.damaged)
            yield engine
        finished = True
    finally:
        lock.release()
        if (finished and not keep) or not (finished or any(folder.glob("*.crowns")) or any(folder.glob("*.species"))):
            shutil.rmtree(folder, ignore_errors=True)
            for parent in new_parents:
                if not any(parent.iterdir()):
                    parent.rmdir()


def _portable(scene: Scene, folder: Path) -> Scene:
    """The scene with paths that hold on any worker, and its point files' rasters kept in `folder`."""
    sources = [replace(source, path=source.path.absolute()) for source in scene.sources]
    return replace(scene, sources=tuple(replace(s, cache=folder) if isinstance(s, PointSource) else s for s in sources))
