"""Downloads, from servers on loopback."""

import hashlib
import io
import zipfile

import geopandas as gpd
import pandas as pd
import pytest
import shapely
from helpers import loopback_server
from neon_mock import TOKEN

from crownmap.fetch import idtrees


@pytest.mark.parametrize(
    ("member", "honest", "cause"),
    [("train/Field/a.csv", True, None), ("train/Field/a.csv", False, "checksum"), ("../a.csv", True, "outside itself")],
)
def test_fetch_idtrees(tmp_path, cli, monkeypatch, member, honest, cause):
    buffer, requests = io.BytesIO(), []
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, "content")
    checksum = hashlib.md5(buffer.getvalue() if honest else b"other").hexdigest()
    monkeypatch.setitem(idtrees.ARCHIVES, "train", ("train.zip", f"md5:{checksum}"))
    with loopback_server(lambda path, _: requests.append(path) or (200, buffer.getvalue())) as address:
        arguments = "fetch", "idtrees", "--out", tmp_path / "data", "--train-only", "--mirror", address
        if cause:
            assert cause in cli(*arguments, status=1).err
            assert not list(tmp_path.rglob("a.csv"))
        else:
            cli(*arguments)
            cli(*arguments)
            assert (tmp_path / "data/train/Field/a.csv").read_text() == "content"
    assert requests == ["/train.zip"]


def test_fetch_neon_takes_an_area_once(neon, tmp_path, cli, caplog):
    gpd.GeoSeries([shapely.box(399100, 3284100, 399900, 3284900)], crs=32617).to_crs(4326).to_file(
        tmp_path / "aoi.geojson"
    )
    arguments = "fetch", "neon", "osbs", 2019, "--aoi", tmp_path / "aoi.geojson", "--out", tmp_path / "neon"
    assert cli(*arguments, "--dry-run").out.startswith("6 files to download")
    assert neon.downloads == []
    outcome = cli(*arguments)
    assert len(neon.downloads) == 6
    assert not any("400000" in name for name in neon.downloads)
    stem = pd.read_csv(tmp_path / "neon/DP1.10098.001/stems.csv").iloc[0]
    assert list(stem[["easting", "northing", "height", "taxonID"]]) == [399510, 3284500, 17.5, "PIPA2"]
    assert "6 already here" in cli(*arguments).out
    assert len(neon.downloads) == 6
    written = "".join(file.read_text() for file in (tmp_path / "neon").rglob("*") if file.is_file())
    assert TOKEN not in outcome.out + outcome.err + caplog.text + written


def test_a_garbled_download_is_named_and_not_kept(neon, tmp_path, cli):
    neon.garbled = "CHM"
    assert "CHM.tif" in cli("fetch", "neon", "OSBS", 2019, "--out", tmp_path, status=1).err
    assert not list(tmp_path.rglob("*CHM.tif"))
    assert len(list(tmp_path.rglob("*image.tif"))) == 2


@pytest.mark.parametrize(
    ("token", "year", "cause"),
    [("", 2019, "set NEON_TOKEN"), ("stale", 2019, "refused"), (TOKEN, 2001, "Years with it: 2019")],
)
def test_fetch_neon_explains_failures(neon, tmp_path, cli, monkeypatch, token, year, cause):
    monkeypatch.setenv("NEON_TOKEN", token)
    assert cause in cli("fetch", "neon", "OSBS", year, "--out", tmp_path, status=1).err
