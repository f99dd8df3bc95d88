import pandas as pd

from crownmap.score.folds import bootstrap


def test_the_species_benchmark_writes_its_tables_and_resumes(data, shared, tmp_path, cli, monkeypatch):
    # Few draws keep the test quick.
    monkeypatch.setattr(
        "crownmap.benchmark.species.bootstrap",
        lambda measure, blocks, draws: bootstrap(measure, blocks, draws=5),
    )
    cli(
        "benchmark",
        "species",
        *shared,
        "--method",
        "crownmap",
        "--chain",
        "--spectra",
        data / "other-sites/spectra.csv",
    )
    first, kept = (
        pd.read_csv(tmp_path / "out/species.csv"),
        {f: f.stat().st_mtime_ns for f in (tmp_path / "out/kept").iterdir()},
    )
    assert (first["accuracy_low"] <= first["accuracy_high"]).all()
    chain = pd.read_csv(tmp_path / "out/chain.csv").iloc[0]
    assert chain["trees"] == first["trees"][0]
    transfer = pd.read_csv(tmp_path / "out/transfer.csv").set_index(["trial", "answer", "measure"])["value"]
    assert transfer["other sites' spectra", "always Other", "accuracy, known taxa"] == 0
    # HARV's 22 trees and JERC's 42; the other two sites have three each.
    assert transfer["new sites left out, own inventory", "flora alone", "trees"] == 64
    assert transfer["new sites left out, other sites' inventories", "no flora", "species"] == 0
    cli("benchmark", "species", *shared, "--method", "crownmap")
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "out/kept").iterdir()} == kept
    pd.testing.assert_frame_equal(first, pd.read_csv(tmp_path / "out/species.csv"))
