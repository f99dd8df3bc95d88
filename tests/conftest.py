import hashlib
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import loopback_server
from hypothesis import settings
from neon_mock import TOKEN, Neon

from crownmap import open_scenes
from crownmap.cli import main
from crownmap.crowns.writing import write_crowns
from crownmap.delineate.detector import running
from crownmap.simulate.files import write_stand
from crownmap.simulate.stand import Stand
from crownmap.training.plots import annotated_plots

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def remembering_trunk():
    """Hundreds of tests map the same few stands, and the trunk is most of the time that takes."""
    run, answers = running.run_graph, {}

    def remembered(trunk, feeds):
        key = hash(trunk), hashlib.sha256(b"".join(layer.tobytes() for layer in feeds.values())).digest()
        if key not in answers:
            answers[key] = run(trunk, feeds)
        return answers[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "run_graph", remembered)
        yield


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("CROWNMAP_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()
    if not (folder / "idtrees").is_dir():
        pytest.skip(f"the real data is not in {folder}; set CROWNMAP_DATA")
    return folder


@pytest.fixture(scope="session")
def plots(data):
    """The IDTReeS training plots."""
    return annotated_plots(open_scenes(data / "idtrees/train/RemoteSensing", join=False), None)


@dataclass
class Simulated:
    stand: Stand
    folder: Path
    files: dict
    truth: Path


def simulate(root, stand, **options):
    files = write_stand(stand, root / "sensors", **options)
    write_crowns(stand.trees, root / "truth.gpkg")
    return Simulated(stand, root / "sensors", files, root / "truth.gpkg")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A simulated 40 m plot."""
    return simulate(tmp_path_factory.mktemp("small"), Stand(size=40, density=400, seed=1))


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """A simulated 120 m stand."""
    return simulate(tmp_path_factory.mktemp("large"), Stand(size=120, density=500, seed=2))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process. It must end with the status expected."""

    def run(*arguments, status=0):
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        outcome = Outcome(ending.value.code or 0, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def rough_benchmarks(monkeypatch):
    """Small models and few draws, for tests that train many classifiers and ask nothing of their accuracy."""
    monkeypatch.setattr("crownmap.classify.default.experts._FOREST_TREES", 4)
    monkeypatch.setattr("crownmap.classify.default.experts._PASSES", (10, 10))
    monkeypatch.setattr("crownmap.benchmark.species._DRAWS", 5)
    monkeypatch.setattr("crownmap.benchmark.transfer._WITHHELD_GROUPS", 2)
    monkeypatch.setattr("crownmap.benchmark.labels._DRAWS", 1)
    monkeypatch.setattr("crownmap.benchmark.labels._RANDOM_FOLDS", 2)
    monkeypatch.setattr("crownmap.benchmark.labels._CHOSEN_COUNTS", (3,))
    monkeypatch.setattr("crownmap.benchmark.labels._RANDOM_COUNTS", (3,))


@pytest.fixture
def neon(monkeypatch):
    with loopback_server(server := Neon()) as server.address:
        monkeypatch.setenv("NEON_API_URL", f"{server.address}/")
        monkeypatch.setenv("NEON_TOKEN", TOKEN)
        yield server
