import shutil

import pytest
from helpers import copy_plots


@pytest.fixture
def shared(data, tmp_path):
    """The arguments of a benchmark on six real plots in two folds."""
    copy_plots(data, tmp_path / "set/RemoteSensing", [f"{site}_{n}" for site in ("MLBS", "OSBS") for n in (1, 2, 3)])
    for name in ("ITC", "Field"):
        shutil.copytree(data / "idtrees/train" / name, tmp_path / "set" / name, copy_function=shutil.copyfile)
    (tmp_path / "folds.csv").write_text(
        "plot;fold\n" + "".join(f"{s}_{n};{n % 2}\n" for s in ("mlbs", "OSBS") for n in (1, 2, 3))
    )
    return tmp_path / "set", "--out", tmp_path / "out", "--folds", tmp_path / "folds.csv", "--steps", 2
