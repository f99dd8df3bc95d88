"""Writing tables as CSV, a column at a time, with users' text kept from running as a formula."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crownmap.base.files import PathLike

FORMULA = r"[=+\-@\t\r]"  # what spreadsheets run when a cell starts with it
_CELLS_AT_ONCE = 200_000  # a few MB of text, so that the same memory serves each time


def write_table(table: pd.DataFrame, path: PathLike, *, append: bool = False) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    step = _CELLS_AT_ONCE // max(table.shape[1], 1) + 1
    with Path(path).open("ab" if append else "wb") as stream:
        if not append:
            stream.write((",".join(_text(pd.Series(table.columns)).to_pylist()) + "\n").encode())
        spellers = [_speller(column) for _, column in table.items()]
        for start in range(0, len(table), step):
            cells = [spell(slice(start, start + step)).fill_null("") for spell in spellers]
            lines = pc.binary_join_element_wise(*cells, _string(","))
            whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
            stream.write(pc.binary_join(whole, _string("\n"))[0].as_buffer())
            stream.write(b"\n")


def _speller(column: pd.Series) -> Callable[[slice], pa.Array]:
    """A function from rows to their cells' text. Categories are spelt once."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return lambda rows: _cells(column.iloc[rows])
    spellings, codes = _cells(pd.Series(column.cat.categories)), column.cat.codes.to_numpy()
    return lambda rows: spellings.take(pa.array(codes[rows], mask=codes[rows] < 0))


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind not in "iuf":
        return _text(column)
    cells = _whole(pa.array(column)).cast(pa.large_string())
    if column.dtype.kind == "f":
        # Arrow writes 1.0 as 1, and a column of those would be read back as integers.
        values = column.to_numpy(float, na_value=np.nan)
        whole = pa.array(values == np.floor(values))
        cells = pc.replace_with_mask(cells, whole, pc.replace_substring_regex(cells.filter(whole), r"^-?\d+$", r"\0.0"))
    return cells


def _text(column: pd.Series) -> pa.Array:
    text = _whole(pa.array(column.astype("string"), pa.large_string()))
    text = pc.replace_substring_regex(text, f"^{FORMULA}", r"'\0", max_replacements=1)
    quoted = pc.binary_join_element_wise(_string('"'), pc.replace_substring(text, '"', '""'), _string('"'), _string(""))
    return pc.if_else(pc.match_substring_regex(text, '[",\r\n]'), quoted, text)


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _string(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
