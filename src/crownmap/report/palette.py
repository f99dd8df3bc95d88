"""Colours that readers with colour blindness can tell apart."""

from collections.abc import Iterable

from crownmap.flora.taxonomy import OTHER

# Okabe and Ito's set, then the light and dark colours of Paul Tol's that stand furthest from it.
DISTINCT = (
    "#E69F00",
    "#56B4E9",
    "#CC79A7",
    "#F0E442",
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#332288",
    "#882255",
    "#99DDFF",
)
REST = "#FFFFFF"
UNKNOWN = "#999999"


def colours_for(names_by_frequency: Iterable[str]) -> dict[str, str]:
    """A colour for each of the commonest names. More could not be told apart, so the rest share one."""
    names = list(names_by_frequency)
    distinct = dict(zip([name for name in names if name != OTHER], DISTINCT))
    return {name: UNKNOWN if name == OTHER else distinct.get(name, REST) for name in names}
