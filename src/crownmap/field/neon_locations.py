"""NEON's locations API, which holds the reference points that stems are measured from."""

import os
from collections.abc import Sequence
from urllib.parse import quote

import pandas as pd

from crownmap.base.errors import CrownmapError
from crownmap.base.progress import track

POINTS_FILE = "reference_points.csv"
_TIMEOUT_S = 30  # an answer is a few kB
_RETRIES = 4  # with pauses that double, enough to outlast the API's rate limit


def locate(names: Sequence[str]) -> pd.DataFrame:
    """`location`, `easting`, `northing` and `epsg` of the named locations that NEON has coordinates for."""
    import requests
    from urllib3 import Retry

    base = os.environ.get("NEON_API_URL", "https://data.neonscience.org/api/v0/")  # as neonutilities has it
    rows = []
    with requests.Session() as session:
        session.mount(
            base,
            requests.adapters.HTTPAdapter(
                max_retries=Retry(_RETRIES, connect=1, backoff_factor=1, status_forcelist=[429, 503])
            ),
        )
        if token := os.environ.get("NEON_TOKEN", "").strip():
            session.headers["X-API-Token"] = token
        for name in track(names, "Locating NEON's reference points"):
            try:
                answer = session.get(f"{base}locations/{quote(name, safe='')}", timeout=_TIMEOUT_S)
                if answer.status_code in (400, 404):
                    continue
                answer.raise_for_status()
                place = answer.json()["data"]
            except (requests.RequestException, KeyError) as error:
                # The error's own text can quote the request's headers, and so the token.
                raise CrownmapError(
                    f"NEON's locations API gave no position for {name} ({type(error).__name__}). Stems are measured "
                    f"from such points: go online, or put their location, easting, northing and epsg in {POINTS_FILE} "
                    "beside the tables."
                ) from None
            if place.get("locationUtmEasting") is not None:
                epsg = (32700 if place.get("locationUtmHemisphere") == "S" else 32600) + int(place["locationUtmZone"])
                rows.append((name, place["locationUtmEasting"], place["locationUtmNorthing"], epsg))
    return pd.DataFrame(rows, columns=["location", "easting", "northing", "epsg"])
