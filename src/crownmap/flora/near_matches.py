"""The known names that a doubtful one resembles."""

import re
from difflib import get_close_matches
from functools import cache

from crownmap.flora.taxa import taxonomy
from crownmap.flora.taxonomy import CONIFER_GENERA

_SLIP_LIKENESS = 0.8  # difflib's ratio for one wrong or swapped letter in five
_GENUS_SLIP_LIKENESS = 0.75  # lower, where the epithet agrees too
_HINT_LIKENESS = 0.7
_CUT_SHORT = 4  # letters of an abbreviated epithet, as in "Pinus pal."
_GENDER = re.compile(r"(?:us|um|a|is|e|ii|i|iae|ae)$")


@cache
def epithets_by_genus() -> dict[str, list[str]]:
    epithets: dict[str, list[str]] = {genus: [] for genus in sorted(CONIFER_GENERA)}
    for genus, *rest in map(str.split, taxonomy().by_name):
        epithets.setdefault(genus, []).extend(rest[:1])
    return epithets


def slip_for(genus: str, epithet: str) -> str:
    """The known scientific name that this one is probably a misspelling of, or ''."""
    epithets = epithets_by_genus()
    if genus in epithets:
        alike = [known for known in epithets[genus] if _GENDER.sub("", known) == _GENDER.sub("", epithet)]
        alike += [known for known in epithets[genus] if 0 < len(epithet) <= _CUT_SHORT and known.startswith(epithet)]
        alike += get_close_matches(epithet, epithets[genus], 1, _SLIP_LIKENESS)
        return f"{genus} {alike[0]}" if alike else ""
    folded = [known.lower() for known in epithets]
    for known in map(str.capitalize, get_close_matches(genus.lower(), folded, 5, _GENUS_SLIP_LIKENESS)):
        if alike := get_close_matches(epithet, epithets[known], 1, _SLIP_LIKENESS):
            return f"{known} {alike[0]}"
    alike = get_close_matches(genus.lower(), folded, 1, _SLIP_LIKENESS)
    return f"{alike[0].capitalize()} {epithet}".strip() if alike and abs(len(alike[0]) - len(genus)) <= 1 else ""


def nearest_name(text: str) -> str:
    """The codes, or the name of any kind, most like the text; or ''."""
    known = taxonomy()
    if re.fullmatch(r"[A-Z]{3,6}\d*|[A-Za-z]{3,5}\d+", text):
        codes = sorted(code for code in known.by_code if code.rstrip("0123456789") == text.upper().rstrip("0123456789"))
        codes = codes or get_close_matches(text.upper(), known.by_code, 1, _GENUS_SLIP_LIKENESS)
        if codes:
            return " or ".join(f"{code} ({known.by_code[code].name})" for code in codes[:4])
    names = {name.casefold(): name for name in (*known.by_name, *known.by_common_name)}
    return next((names[key] for key in get_close_matches(text.casefold(), names, 1, _HINT_LIKENESS)), "")
