"""The words of field tables: a tree's status, its place in the canopy, and answers that name no taxon."""

import pandas as pd

LIVE, DEAD, GONE = "live", "dead", "gone"
OPEN, MOSTLY_SHADED, FULL_SHADE = "open", "mostly shaded", "full shade"
NOT_FOUND, NOT_IDENTIFIED = "not found", "not identified"
NOT_UNDERSTOOD = "?"

# The first meaning whose pattern matches the start of a value is its meaning.
_STATUSES = {
    "": r"$|\?+$|unknown|not (?:recorded|assessed)",
    LIVE: r"(?:live|alive|living|not dead)\b(?!\W+(?:or\W+)?dead)"
    r"|(?:[al]|healthy|good|fair|poor|vivante?|viv[oa]|lebend|levend)$",
    DEAD: r".*(?:dead|downed|snag|removed)|(?:d|mort[eoa]?|muert[oa]|tot|abgestorben|dood)$",
    GONE: r"lost|no longer qualifies|missing|not found|gone|(?:felled|cut|harvested|fallen|stump)$",
}
_POSITIONS = {
    "": r"$|\?+$|unknown",
    FULL_SHADE: r".*full\w*\W*shade|suppressed|overtopped|under\W?store?y",
    MOSTLY_SHADED: r"mostly\W*shade|intermediate|sub\W?canopy|mid\W?store?y",
    OPEN: r"open\W*grown|full\W*sun|partial\w*\W*shade|(?:co\W?)?dominant|emergent|canopy$|over\W?store?y",
}
_NO_TAXON = {
    NOT_FOUND: r"(?:not (?:found|there|located|a tree)|no tree|missing|gone|absent|lost|felled|removed|stump)\W*$",
    NOT_IDENTIFIED: r"\?+$|2plant|(?:unknown|unidentified)\b"
    r"|(?:unk|unid|indet|not identified|unsure|not sure|dead|snag)\W*$",
}


def _meanings(values: pd.Series, patterns: dict[str, str], otherwise: str) -> pd.Series:
    spellings = pd.Series(values.unique(), dtype=object)
    words, meanings = spellings.str.strip().str.casefold(), pd.Series(otherwise, spellings.index, object)
    for meaning, pattern in reversed(patterns.items()):
        meanings[words.str.match(pattern).to_numpy(bool, na_value=False)] = meaning
    return values.map(dict(zip(spellings, meanings))).astype(object)


def life_of(status: pd.Series) -> pd.Series:
    """LIVE, DEAD, GONE for a tree that left the survey, '' where none is given, or NOT_UNDERSTOOD.

    >>> life_of(pd.Series(["Live, broken bole", "Mort", "Lost, fate unknown", "", "2"])).tolist()
    ['live', 'dead', 'gone', '', '?']
    """
    return _meanings(status, _STATUSES, NOT_UNDERSTOOD)


def light_of(position: pd.Series) -> pd.Series:
    """OPEN to the sky, MOSTLY_SHADED, FULL_SHADE, '' or NOT_UNDERSTOOD, from NEON's positions or crown classes."""
    return _meanings(position, _POSITIONS, NOT_UNDERSTOOD)


def non_answers(taxa: pd.Series) -> pd.Series:
    """NOT_FOUND or NOT_IDENTIFIED for what is written in place of a taxon, and '' for all else."""
    return _meanings(taxa, _NO_TAXON, "")
