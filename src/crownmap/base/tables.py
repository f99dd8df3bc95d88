"""The one reader and writer of users' tables."""

import csv
import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from crownmap.base.csv_text import FORMULA
from crownmap.base.csv_text import write_table as write_table
from crownmap.base.errors import CrownmapError, UnreadableFileError, some
from crownmap.base.files import PathLike, check_archive, existing

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_TABLE_BYTES = 2_000_000_000
IN_MEMORY = Path("DataFrame")  # what messages call one
Columns = Mapping[str, Sequence[str]]
Tables: TypeAlias = PathLike | pd.DataFrame | Iterable[PathLike | pd.DataFrame]

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 30  # room for a title and notes above the header
_HEADER_SEARCH_CHARACTERS = 200_000  # those rows, without splitting a whole file by every separator
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "-")


class Layout(NamedTuple):
    """A file's first rows, a function that gives them all, and what parts the cells: '' in a workbook."""

    head: list[list[str]]
    rows: Callable[[], list[list[str]]]
    separator: str


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text, '' where missing, indexed by line number. Wanted columns carry their standard names."""

    path: Path  # or words that name a table in memory
    cells: pd.DataFrame
    decimal_comma: bool
    headers: Mapping[str, str]  # how the file spells each wanted column
    counts: str = "line"  # what the index counts: rows, from 0, of a table in memory

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __len__(self) -> int:
        return len(self.cells)

    def text(self, column: str, *, required: bool = False) -> pd.Series:
        """A column as text; all '' if the table lacks it."""
        values = self.cells[column] if column in self else pd.Series("", index=self.cells.index, dtype=str)
        if required:
            self.refuse(column, values == "", "is missing. Fill it in or delete the row")
        return values

    def numbers(self, column: str, *, required: bool = False) -> pd.Series:
        """A column as floats, NaN where missing. Takes decimal commas, grouped digits and percent signs."""
        text = self.text(column, required=required)
        values = pd.to_numeric(text, errors="coerce").astype(float)
        if (values.isna() & (text != "")).any() or self.decimal_comma:
            text = text.str.replace("[\\s\u00a0\u202f'\u2019]", "", regex=True).str.replace("\u2212", "-")
            percent = text.str.endswith("%")
            text = self._with_decimal_points(column, text.str.removesuffix("%"))
            values = pd.to_numeric(text, errors="coerce").astype(float) / np.where(percent, 100, 1)
        self.refuse(column, ~np.isfinite(values) & (text != ""), "is not a number. Correct it or leave it empty")
        return values

    def _with_decimal_points(self, column: str, text: pd.Series) -> pd.Series:
        grouped = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"
        either = text.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")
        commas = (text.str.fullmatch(rf"(?:[-+]?\d*|{grouped % '[.]'}),\d+(?:[eE][-+]?\d+)?") & ~either).any()
        points = (text.str.contains(r"\.\d*$") & ~text.str.fullmatch(grouped % "[.]")).any()
        if commas or (self.decimal_comma and either.any() and not points):
            dotted = text.str.fullmatch(grouped % "[.]" + r"(?:,\d+)?")
            return text.mask(dotted, text.str.replace(".", "")).str.replace(",", ".")
        if self.decimal_comma and not points and not self._has_decimal_points:
            doubtful = text.str.fullmatch(grouped % "[.]")
            self.refuse(column, doubtful, "could be a decimal or thousands. Use a decimal comma, or drop the point")
        if not points and not text.str.contains(",.*,").any():
            self.refuse(column, either, "could be a decimal or thousands. Write it with a decimal point and no comma")
        return text.mask(text.str.fullmatch(grouped % "," + r"(?:\.\d+)?"), text.str.replace(",", ""))

    @cached_property
    def _has_decimal_points(self) -> bool:
        """Whether other numbers show that a point is the decimal sign, and none that a comma is."""
        plain = r"-?(?:\d*{0}(?:\d\d?|\d{{4,}})|(?:0|\d{{4,}}){0}\d+)"
        texts = [self.cells.columns, *(cells for _, cells in self.cells.items())]
        points, commas = (any(own.str.fullmatch(plain.format(sign)).any() for own in texts) for sign in ("[.]", ","))
        return points and not commas

    def refuse(self, column: str, wrong: pd.Series | np.ndarray, why: str) -> None:
        """Raise for the first row marked wrong, naming its line and value."""
        if np.any(wrong):
            line = self.cells.index[np.argmax(wrong)]
            value = self.text(column)[line]
            shown = f" '{value[:60]}'" if value else ""
            raise CrownmapError(f"{self.path}, {self.counts} {line}: {column}{shown} {why}.")


def column_key(name: object) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def match_columns(names: Sequence[str], wanted: Columns) -> dict[str, int]:
    """The position of each wanted column, by the first of its spellings present.

    The standard name is tried first, unless it has a place of its own among the aliases.
    """
    keys = [column_key(name) for name in names]
    found: dict[str, int] = {}
    for standard, aliases in wanted.items():
        spellings = aliases if standard in aliases else [standard, *aliases]
        present = [keys.index(key) for key in map(column_key, spellings) if key in keys]
        free = [position for position in present if position not in found.values()]
        if free:
            found[standard] = free[0]
    return found


def each_table(given: Tables | None) -> list[Path | pd.DataFrame]:
    """One table, several or none, as a list of paths and DataFrames."""
    tables: Any = [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else [] if given is None else given
    if isinstance(tables, Mapping | pd.Series):
        raise CrownmapError(f"A {type(given).__name__} is no table. Give a file, or a DataFrame with named columns.")
    return [
        table if isinstance(table, pd.DataFrame) else Path(table)
        for table in tables
        if not isinstance(table, str) or table
    ]


def name_of(table: PathLike | pd.DataFrame) -> Path:
    """What a message calls a table."""
    return IN_MEMORY if isinstance(table, pd.DataFrame) else Path(table)


def read_table(
    path: PathLike | pd.DataFrame, required: Columns, optional: Columns | None = None, *, bare: bool = False
) -> Table:
    """Read a CSV, xlsx or DataFrame whose header holds the `required` columns, each a standard name with aliases.

    With `bare`, a table without that header is taken as a plain list of the first required column.
    """
    wanted = {**required, **(optional or {})}
    if isinstance(path, pd.DataFrame):
        rows_in_memory = frame_rows(path)
        if not set(required) <= set(found := match_columns(rows_in_memory[0], wanted)):
            raise _lacking(IN_MEMORY, required, rows_in_memory[:1])
        return table_in_memory(rows_in_memory, found)
    file = existing(path)
    layouts = read_layouts(file)
    headed = []
    for head, rows, separator in layouts:
        hits = [match_columns(row, wanted) for row in head]
        headed += [
            (len(hit), len(head[line]), -line, hit, rows, separator)
            for line, hit in enumerate(hits)
            if set(required) <= set(hit)
        ]
    if headed:
        _, _, line, found, rows, separator = max(headed, key=lambda candidate: candidate[:3])
        return table_from(file, rows(), -line, found, separator)
    filled = [row for head, _, _ in layouts for row in head if any(row)]
    if bare and filled:
        lines = [[""], *([",".join(row).strip(_SEPARATORS)] for row in layouts[0].rows())]
        table = table_from(file, lines, 0, {next(iter(required)): 0}, ",")
        return Table(file, table.cells.set_axis(table.cells.index - 1), False, {})
    raise _lacking(file, required, filled)


def _lacking(file: Path, required: Columns, filled: list[list[str]]) -> CrownmapError:
    needs = "; ".join(" or ".join(dict.fromkeys([name, *aliases][:3])) for name, aliases in required.items())
    widest = max(filled, key=len, default=[])
    seen = f"It has {some(widest, 8)[:200]}" if filled else "It is empty"
    return CrownmapError(f"{file} needs a header row with these columns: {needs}. {seen}.")


def frame_rows(frame: pd.DataFrame) -> list[list[str]]:
    """A DataFrame's header and rows as text. A named index is a column too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    plain = pd.DataFrame(frame.reset_index(levels) if levels else frame)
    columns = [as_text(values).tolist() for _, values in plain.items()]
    return [list(map(str, plain.columns)), *map(list, zip(*columns))]


def as_text(values: pd.Series) -> pd.Series:
    """Ids or codes as trimmed text: 7.0 becomes '7', and a missing value ''."""
    text = values.astype("string").fillna("").str.strip()
    return text.str.removesuffix(".0") if pd.api.types.is_float_dtype(values) else text


def table_in_memory(rows: list[list[str]], found: dict[str, int]) -> Table:
    """As `table_from`, for what `frame_rows` gave."""
    table = table_from(IN_MEMORY, rows, 0, found, "")
    return replace(table, cells=table.cells.set_axis(table.cells.index - 2), counts="row")


def read_layouts(path: PathLike) -> list[Layout]:
    """The ways to see a file as rows: one for each sheet of a workbook, or for each separator, the comma first."""
    file = existing(path)
    return _sheets(file) if file.suffix.lower() == ".xlsx" else _splittings(file)


def _splittings(file: Path) -> list[Layout]:
    from bs4 import UnicodeDammit

    if file.stat().st_size > MAX_TABLE_BYTES:
        raise CrownmapError(f"{file} is over the limit of {MAX_TABLE_BYTES / 1e9:g} GB for a table. Split it.")
    content = file.read_bytes() or b"\n"  # of no bytes, the decoder complains on standard error
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise CrownmapError(f"{file} is not a text table. Save it as CSV (UTF-8) or xlsx.")
    text = unicodedata.normalize("NFC", text)
    csv.field_size_limit(MAX_TABLE_BYTES)  # a WKT outline can pass the default of 128 kB

    def split(separator: str, most: int | None = None) -> list[list[str]]:
        stream = io.StringIO(text[:most], newline=None)
        return list(csv.reader(stream, delimiter=separator, skipinitialspace=separator != "\t"))

    return [
        Layout(split(s, _HEADER_SEARCH_CHARACTERS)[:_HEADER_SEARCH_ROWS], partial(split, s), s) for s in _SEPARATORS
    ]


def _sheets(file: Path) -> list[Layout]:
    try:
        with zipfile.ZipFile(file) as archive:
            check_archive(archive, file, MAX_TABLE_BYTES)
        book = pd.read_excel(file, sheet_name=None, header=None, dtype=str, keep_default_na=False)
    except (zipfile.BadZipFile, ValueError, KeyError, OSError) as error:
        raise UnreadableFileError(file, str(error)) from error
    sheets = [sheet.fillna("").to_numpy().tolist() for sheet in book.values()]
    return [Layout(rows[:_HEADER_SEARCH_ROWS], rows.copy, "") for rows in sheets]


def table_from(file: Path, rows: list[list[str]], header: int, found: dict[str, int], separator: str) -> Table:
    """The rows under `rows[header]` as a table. `found` gives the position of each column that gets a standard name."""
    names = [name.strip() for name in rows[header]]
    keys = [column_key(name) for name in names]
    for position in found.values():
        if keys.count(keys[position]) > 1:
            raise CrownmapError(f"{file} has two columns named {names[position]}. Rename or delete one.")
    width = max([position + 1 for position, name in enumerate(names) if name], default=1)
    body = rows[header + 1 :]
    for line, row in enumerate(body, header + 2):
        if separator and len(row) > width and "".join(row[width:]).strip():
            raise CrownmapError(
                f"{file}, line {line}: {len(row)} cells under a header of {width}. "
                "Put quotes around values that hold the separator, such as numbers with decimal commas."
            )
        if separator and "\n" in "".join(row) and any(_swallows_rows(cell, separator, width) for cell in row):
            raise CrownmapError(f"{file}, line {line}: a quote is never closed, so later rows run into it. Close it.")
    padded = [row[:width] + [""] * (width - len(row)) for row in body]
    cells = pd.DataFrame(padded, index=range(header + 2, len(rows) + 1), columns=range(width))
    cells = cells.astype(str).apply(_clean) if len(cells) else cells.astype(str)
    repeated_header = (cells == names[:width]).all(axis=1)
    cells = cells[(cells != "").any(axis=1) & ~repeated_header]
    if len(cells) and re.match(r"(?i)(grand )?(totals?|sum)\W*$", next(filter(None, cells.iloc[-1]))):
        cells = cells.iloc[:-1]
    standard = {position: name for name, position in found.items()}
    others = [f"{name}_" if name in found else name for name in names]
    cells.columns = [standard.get(position, others[position]) for position in range(width)]
    headers = {name: names[position] for name, position in found.items()}
    return Table(file, cells.loc[:, ~cells.columns.duplicated()], separator == ";", headers)


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    return cell.count("\n") > 1 and cell.count(separator) >= 2 * (width - 1) > 0


def _clean(column: pd.Series) -> pd.Series:
    codes, spellings = pd.factorize(column, use_na_sentinel=False)  # most columns repeat a few values
    text = pd.Series(spellings).str.replace("[\\s\u00a0]+", " ", regex=True).str.strip()
    text = text.str.replace(f"^'({FORMULA})", r"\1", regex=True)  # undoes `write_table`'s guard
    return text.mask(text.str.lower().isin(_MISSING), "").take(codes).set_axis(column.index)
