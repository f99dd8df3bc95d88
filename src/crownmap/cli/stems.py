"""score stems and train allometry."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crownmap.cli import options as shared
from crownmap.cli.field import Column, Stems, StemsCrs, named_columns
from crownmap.cli.options import check_model_output, guard
from crownmap.cli.terminal import print_frame, print_table

Year = Annotated[int | None, Option(help="Use each stem's measurement nearest this year; by default the latest.")]


def score(
    predicted: Annotated[Path, Argument(metavar="PREDICTED", help="The map's crowns.")],
    stems: Annotated[Path, Argument(metavar="STEMS", help="Stem table, point layer or NEON folder.")],
    plots: Annotated[
        list[Path] | None, Option(metavar="INPUT", help="The surveyed plots: polygons, or imagery with a file a plot.")
    ] = None,
    year: Year = None,
    stems_crs: StemsCrs = None,
    column: Column = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")] = None,
    as_json: shared.Json = False,
) -> None:
    """Check a map against field stems: trees found, false crowns, and errors of size and species."""
    from crownmap.field.checking import score_stems

    guard({"predicted": predicted, "stems": stems, "plots": plots, "report": report})
    columns = named_columns(column)
    scores = score_stems(
        predicted,
        stems,
        plots=plots or None,
        year=year,
        stems_crs=stems_crs,
        columns=columns,
        report=report,
    )
    summary = scores.summary()
    print(*scores.findings, sep="\n", file=sys.stderr)
    if as_json:
        print(json.dumps(summary, indent=1))
        return
    print_table(["score", "value"], (row for row in summary.items() if isinstance(row[1], int | float)))
    print()
    print_frame(scores.by_size())


def allometry(
    stems: Stems,
    out: shared.OutModel,
    crowns: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A map of the same trees, to fit to its heights and crowns.")
    ] = None,
    year: Year = None,
    stems_crs: StemsCrs = None,
    column: Column = None,
) -> None:
    """Fit stem diameter to your own field stems."""
    from crownmap.field.local_allometry import train_allometry

    check_model_output(out)
    guard({"stems": stems, "crowns": crowns, "out": out})
    local = train_allometry(stems, crowns=crowns or None, year=year, stems_crs=stems_crs, columns=named_columns(column))
    local.save(out)
    print(*local.findings, f"Use it with --allometry {out}", sep="\n")
