"""NEON's API, as the source of neonutilities 2.0 uses it."""

import json

TOKEN = "secret-token"
MAPPING = (
    "individualID,namedLocation,pointID,stemDistance,stemAzimuth,taxonID,scientificName,date\n"
    "NEON.PLA.D03.OSBS.00001,OSBS_001.basePlot.vst,41,10,90,PIPA2,Pinus palustris Mill.,2018-01-01\n"
)
MEASURED = "individualID,eventID,height,plantStatus\nNEON.PLA.D03.OSBS.00001A,vst_OSBS_2019,17.5,Live\n"
OFFERED = {
    "DP3.30010.001": {f"2019_OSBS_5_{east}_3284000_image.tif": b"photo" for east in (399000, 400000)},
    "DP3.30006.002": {},
    "DP3.30006.001": {"NEON_D03_OSBS_DP3_399000_3284000_reflectance.h5": b"cube"},
    "DP3.30015.001": {"NEON_D03_OSBS_DP3_399000_3284000_CHM.tif": b"heights", "readme.txt": b"words"},
    "DP1.30003.001": {"NEON_D03_OSBS_DP1_399000_3284000_classified_point_cloud_colorized.laz": b"points"},
    "DP1.10098.001": {
        "NEON.OSBS.vst_mappingandtagging.basic.csv": MAPPING.encode(),
        "NEON.OSBS.vst_apparentindividual.2019-04.basic.csv": MEASURED.encode(),
    },
}


class Neon:
    def __init__(self):
        self.address, self.downloads, self.garbled = "", [], ""

    def __call__(self, path, headers):
        kind, *rest = path.partition("?")[0].strip("/").split("/")
        if kind == "bucket":
            self.downloads.append(rest[-1])
            content = OFFERED[rest[0]][rest[-1]]
            return 200, content[::-1] if self.garbled and self.garbled in rest[-1] else content
        if kind == "data" and headers["X-API-Token"] != TOKEN:
            return 403, b"{}"
        return 200, json.dumps({"data": getattr(self, kind)(*rest)}).encode()

    def products(self, code):
        return {"siteCodes": [{"siteCode": "OSBS", "availableMonths": ["2019-04"] if OFFERED.get(code) else []}]}

    def data(self, code, site, month):
        import google_crc32c

        files = [
            {
                "name": name,
                "size": len(content),
                "crc32c": f"{google_crc32c.value(content):x}",
                "url": f"{self.address}/bucket/{code}/2019/{name}?signature=abc",
            }
            for name, content in OFFERED[code].items()
        ]
        return {"release": "RELEASE-2025", "files": files}

    def locations(self, name):
        return {
            "locationUtmEasting": 399500.0,
            "locationUtmNorthing": 3284500.0,
            "locationUtmZone": 17,
            "locationUtmHemisphere": "N",
        }
