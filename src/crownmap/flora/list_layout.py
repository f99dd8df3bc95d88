"""Finding the entries of a species list, whether it is a table with a header, one without, or names in a row."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from crownmap.base.errors import CrownmapError, some, warn
from crownmap.base.tables import Table, column_key, frame_rows, match_columns, read_layouts, table_from, table_in_memory
from crownmap.flora.names import Resolver, distinct

LIST_IN_MEMORY = Path("The species list")
NAME_COLUMNS = {
    "taxonID": ("speciesID", "taxon", "speciesCode", "species", "spp", "code", "symbol", "USDA code", "taxa"),
    "scientificName": ("sciName", "latinName", "speciesName", "binomial", "botanicalName", "latin", "scientific"),
    "name": ("tree", "treeSpecies"),
    "commonName": ("common", "vernacularName", "englishName"),
    "genus": (),
}
_COLUMNS = {
    **NAME_COLUMNS,
    "epithet": ("specificEpithet", "species"),
    "abundance": (
        *("share", "proportion", "percent", "count", "n", "frequency", "stems", "trees", "weight", "cover"),
        *("percentage", "fraction", "number", "relativeAbundance", "basalArea", "density"),
    ),
    "leafType": (),
    "site": ("siteID",),
}
_NUMBER = r"[-+\u2212]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)? *%?"
_NUMBER_AFTER = re.compile(rf"(.*?[^\d ,;:=(-]) *(?:[ :=(]| - ) *({_NUMBER})\)?")
_BULLET = re.compile(r"^(?:[-*\u2022\u2013]|\d+[.)]) +")
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum)\b", re.IGNORECASE)
_SAMPLE = 30  # rows and columns that are enough to tell the separator
_YEARS_OF_NAMES = range(1753, 2100)
Rows = list[list[str]]


@dataclass(frozen=True)
class Entry:
    """The spellings that a row gives of one taxon. `amount` is None in a list without abundances."""

    line: int
    names: tuple[str, ...]
    amount: float | None = None
    leaf_type: str = ""
    site: str = ""


def read_entries(path: Path, resolver: Resolver) -> list[Entry]:
    """The entries of a file. The names that `resolver` knows tell its layout."""
    layouts = read_layouts(path)
    tables = [(separator, [_cells(row) for row in rows()]) for _, rows, separator in layouts]
    headers = [
        (len(found), len(row), -line, separator, rows, found)
        for (head, _, _), (separator, rows) in zip(layouts, tables)
        for line, row in enumerate(rows[: len(head)])
        if (found := _header(row, resolver))
    ]
    if headers:
        _, _, line, separator, rows, found = max(headers, key=lambda header: header[:3])
        return _headed(table_from(path, rows, -line, found, separator), resolver)
    separator, rows = max(tables, key=lambda table: _understood(table[1], resolver), default=("", []))
    return _unheaded(path, rows, separator, resolver)


def entries_in_memory(taxa: pd.DataFrame | pd.Series | Mapping | Iterable, resolver: Resolver) -> list[Entry]:
    """The entries of a table, of abundances by name, or of names."""
    if isinstance(taxa, Mapping) or (isinstance(taxa, pd.Series) and _holds_abundances(taxa)):
        taxa = pd.DataFrame(list(taxa.items()), columns=["taxonID", "abundance"], dtype=object)
    elif not isinstance(taxa, pd.DataFrame):
        names = sorted(taxa, key=str) if isinstance(taxa, set | frozenset) else list(taxa)
        if not all(map(pd.api.types.is_scalar, names)):
            raise CrownmapError("The species list holds more than names. Give abundances as a dict, by name.")
        taxa = pd.DataFrame({"taxonID": names}).dropna()
    rows = frame_rows(taxa)
    if not (found := _header(rows[0], resolver)):
        raise CrownmapError(f"The species list needs a taxonID or scientificName column. It has {some(rows[0], 8)}.")
    return _headed(replace(table_in_memory(rows, found), path=LIST_IN_MEMORY), resolver)


def _holds_abundances(series: pd.Series) -> bool:
    """As `value_counts` gives them, and not a column of names or of numbers that are codes."""
    return series.dtype.kind in "iuf" and series.index.dtype.kind not in "iu"


def _cells(row: list[str]) -> list[str]:
    return [] if row and row[0].lstrip().startswith("#") else [" ".join(cell.split()) for cell in row]


def _header(row: list[str], resolver: Resolver) -> dict[str, int]:
    # "Genus, Species" is a name in two parts; "Species" alone is a whole one.
    wanted = _COLUMNS if "genus" not in map(column_key, row) else {"epithet": _COLUMNS["epithet"]} | _COLUMNS
    found = match_columns(
        [re.sub(r"(?<=\w) *[(\[].*[)\]]$", "", cell).replace("%", "") or cell for cell in row], wanted
    )
    if "abundance" not in found and "%" in row:
        found["abundance"] = row.index("%")
    named = [row[position] for name, position in found.items() if name in NAME_COLUMNS]
    return found if any(resolver(cell).kind != "own code" for cell in named) else {}


def _headed(table: Table, resolver: Resolver) -> list[Entry]:
    parts = zip(table.text("genus"), table.text("epithet"))
    whole = pd.Series([_joined(*part, resolver) for part in parts], table.cells.index, dtype=str)
    names = pd.concat([*(table.text(name) for name in NAME_COLUMNS if name != "genus"), whole], axis=1)
    table.refuse("taxonID", (names == "").all(axis=1), "is missing. Give a code or a name")
    unread = [
        name
        for name, cells in table.cells.items()
        if name not in _COLUMNS and cells.str.fullmatch(_NUMBER).any() and cells.str.fullmatch(_NUMBER + "|").all()
    ]
    if unread and "abundance" not in table:
        warn(
            f"{table.path}: the numbers under {some(unread)} were not read. If they are abundances, head them 'share'."
        )
    entries = zip(names.index, names.to_numpy(), _amounts(table), table.text("leafType"), table.text("site"))
    return [Entry(line, tuple(filter(None, spelt)), *rest) for line, spelt, *rest in entries]


def _joined(genus: str, species: str, resolver: Resolver) -> str:
    """The name in a genus column and a species column, which may hold an epithet, a whole name or a code."""
    alone = resolver(species)
    is_whole = alone.kind == "own code" or (alone.taxon and alone.taxon.genus == genus.capitalize())
    return species if is_whole or species.startswith(f"{genus} ") else f"{genus} {species}".strip()


def _amounts(table: Table) -> list:
    if "abundance" not in table:
        return [None] * len(table)
    amounts, percent = table.numbers("abundance", required=True), table.text("abundance").str.endswith("%")
    table.refuse("abundance", amounts < 0, "is negative")
    table.refuse("abundance", percent.any() & ~percent & (amounts > 1), "lacks the % that other rows have. Add it")
    return amounts.tolist()


def _understood(rows: Rows, resolver: Resolver) -> int:
    """How well a separator splits a file: the names that come of it, less those that hold another separator."""
    cells = [cell for row in rows[:_SAMPLE] for cell in row[:_SAMPLE] if cell]
    names = [_split(cell, resolver)[0] for cell in cells]
    joined = sum(bool(re.search(r"[;|]", name)) for name in names)
    return sum(resolver(name).taxon is not None for name in names if name) - joined


def _split(cell: str, resolver: Resolver) -> tuple[str, str]:
    """The name and the number in a cell, either of which may be ''."""
    if resolver(cell).kind == "own code":
        return cell, ""
    if re.fullmatch(_NUMBER, cell):
        return "", cell
    cell = _BULLET.sub("", cell).removeprefix("and ")
    both = _NUMBER_AFTER.fullmatch(cell)
    return (both[1], both[2]) if both else (cell, "")


def _row(row: list[str], resolver: Resolver, *, is_alone: bool) -> list[tuple[str, str]]:
    """Split each cell, once a name that spans the first two is joined: "Pinus,taeda" or "pine, loblolly"."""
    if len(row) > 1 and row[0].isalpha() and re.fullmatch(r"[a-z -]+", row[1]):
        binomial, turned = resolver(" ".join(row[:2])), resolver(f"{row[1]} {row[0]}")
        if turned.kind == "common":
            row = [f"{row[1]} {row[0]}", *row[2:]]
        elif not resolver(row[1]).taxon and (binomial.is_near_miss or binomial.kind in ("scientific", "foreign")):
            row = [" ".join(row[:2]), *row[2:]]
    # A model's codes may be numbers. In a table, only the first column holds them.
    return [
        ("", cell) if column and not is_alone and re.fullmatch(_NUMBER, cell) else _split(cell, resolver)
        for column, cell in enumerate(row)
    ]


def _unheaded(path: Path, rows: Rows, separator: str, resolver: Resolver) -> list[Entry]:
    filled = {line: [cell for cell in row if cell] for line, row in enumerate(rows, 1) if any(row)}
    filled = {line: row for line, row in filled.items() if not _TOTAL.match(row[0]) or resolver(row[0]).taxon}
    lines = {line: _row(row, resolver, is_alone=len(filled) == 1) for line, row in filled.items()}
    if (
        len(lines) > 1
        and all(cells[1:] for cells in lines.values())
        and [cells[0] for cells in lines.values()] == [("", str(n + 1)) for n in range(len(lines))]
    ):
        lines = {line: cells[1:] for line, cells in lines.items()}  # numbered rows
    taxa = [distinct(filter(None, (resolver(name).taxon for name, _ in cells))) for cells in lines.values()]
    is_table = len(lines) > 1 and 2 * sum(len(own) > 1 for own in taxa) < len(lines) - (len(lines) > 2)
    groups = [(line, group) for line, cells in lines.items() for group in ([cells] if is_table else _in_turn(cells))]
    found = [(line, [name for name, _ in group if name], _numbers(group)) for line, group in groups]
    if not any(numbers for _, _, numbers in found):
        return [Entry(line, tuple(names)) for line, names, _ in found if names]

    while not found[0][2] and not any(resolver(name).taxon for name in found[0][1]):
        del found[0]  # a title, or a header in other words
    for line, _, numbers in found:
        if len(numbers) != 1 or not lines[line][0][0]:  # a number before the name may be a code
            raise CrownmapError(
                f"{path}, line {line}: '{some(filled[line])[:60]}' is not a name and then one abundance. "
                "Give every entry its own line and its abundance, under the header: taxonID,abundance"
            )
    cells = pd.DataFrame(
        {"abundance": [numbers[0] for _, _, numbers in found]}, [line for line, _, _ in found], dtype=str
    )
    amounts = _amounts(Table(path, cells, separator == ";", {}))
    return [Entry(line, tuple(names), amount) for (line, names, _), amount in zip(found, amounts)]


def _in_turn(cells: list[tuple[str, str]]) -> list[list[tuple[str, str]]]:
    """Names in a row, each with the numbers that follow it."""
    groups: list[list[tuple[str, str]]] = []
    for cell in cells:
        if cell[0] or not groups:
            groups.append([])
        groups[-1].append(cell)
    return groups


def _numbers(cells: list[tuple[str, str]]) -> list[str]:
    """The numbers among cells, but for the year after an author, as in "Acer rubrum L., 1753"."""
    before = ["", *(name for name, _ in cells)]
    return [
        number
        for previous, (_, number) in zip(before, cells)
        if number
        and not (number.isdecimal() and int(number) in _YEARS_OF_NAMES and re.match(r"\w+ \S+ \(?[A-Z]", previous))
    ]
