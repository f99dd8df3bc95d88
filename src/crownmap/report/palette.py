"""Colours that readers with colour blindness can tell apart."""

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
LIFELESS = "#FF2020"  # brighter than any of the above, so that dead trees stand out on green
