"""fetch."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crownmap.cli import options as shared


def idtrees(
    out: shared.OutFolder = Path("idtrees"),
    train_only: Annotated[bool, Option("--train-only", help="Leave out the test set.")] = False,
    mirror: Annotated[str | None, Option(metavar="URL", help="Take the archives from here, not Zenodo.")] = None,
) -> None:
    """Download the IDTReeS competition's data."""
    from crownmap.fetch.idtrees import RECORD_URL, fetch_idtrees

    for folder in fetch_idtrees(out, ("train",) if train_only else ("train", "test"), url=mirror or RECORD_URL):
        print(folder)


def neon(
    site: Annotated[str, Argument(metavar="SITE", help="Four-letter code, such as OSBS.")],
    year: Annotated[int, Argument(metavar="YEAR", help="The flight's year.")],
    out: shared.OutFolder = Path("neon"),
    aoi: Annotated[Path | None, Option(metavar="FILE", help="Take only the tiles under these polygons.")] = None,
    products: Annotated[
        list[str] | None,
        Option("--product", metavar="NAME", help="rgb, hsi, chm, las or stems; may be repeated. By default all."),
    ] = None,
    provisional: Annotated[bool, Option("--provisional", help="Also take data not yet in a release.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="State the size and stop.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask before downloading.")] = False,
) -> None:
    """Download NEON's airborne data and stems. Needs NEON_TOKEN."""
    from crownmap.fetch import neon as api

    files = api.list_neon_files(site, year, out, products=products or (), aoi=aoi, provisional=provisional)
    missing = api.missing_files(files)
    size = sum(file.size or 0 for file in missing)
    amount = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
    print(f"{len(missing)} files to download, {amount}; {len(files) - len(missing)} already here.", flush=True)
    if dry_run:
        return
    if missing and not yes and sys.stdin.isatty() and sys.stdout.isatty():
        typer.confirm("Download?", default=True, abort=True)
    api.download(missing)
    if stems := api.position_stems(files):
        print(f"Stems: {stems}")
    print(f"Done: {out}")
