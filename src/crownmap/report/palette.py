"""Colours for categories. Readers with colour blindness can tell the first ten apart."""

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
# Each is the colour furthest, by CIEDE2000, from those before it, from the three below and from a canopy's greens.
_FURTHER = (
    "#22FF77", "#AA22FF", "#775500", "#FFAA99", "#CCBBFF", "#00FFEE", "#555566", "#884433", "#77BB00", "#7788FF",
    "#DD0055", "#CCEECC", "#998800", "#007777", "#FFDDAA", "#997766", "#FF44FF", "#66AAAA", "#7766AA", "#FFBBDD",
)  # fmt: skip
FOR_TAXA = (*DISTINCT, *_FURTHER)
REST = "#FFFFFF"
UNKNOWN = "#999999"
LIFELESS = "#FF2020"  # brighter than any of the above, so that dead trees stand out on green
