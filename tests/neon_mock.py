"""NEON's API, as its documentation and the source of neonutilities and geoNEON describe it."""

import hashlib
import json
import zlib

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
TREE = "neon-aop-products/2019/FullSite/D03/2019_OSBS_5/L3/DiscreteLidar"


def position(easting, zone=17):
    return {
        "locationUtmEasting": easting,
        "locationUtmNorthing": 3284500.0,
        "locationUtmZone": zone,
        "locationUtmHemisphere": "N",
    }


def checksum(kind, content):
    import google_crc32c

    if kind == "md5":
        return hashlib.md5(content).hexdigest()
    return f"{(google_crc32c.value if kind == 'crc32c' else zlib.crc32)(content):x}"


class Neon:
    """`trouble` holds, by a part of a path, the answers that come before the true one."""

    def __init__(self):
        self.address, self.requests, self.downloads, self.trouble = "", [], [], {}
        self.site, self.zone, self.offered, self.checksum, self.history = "OSBS", 17, OFFERED, "crc32c", []

    def __call__(self, path, headers):
        self.requests.append((path, headers))
        for part, answers in self.trouble.items():
            if part in path and answers:
                return answers.pop(0)
        kind, *rest = path.partition("?")[0].strip("/").split("/")
        if kind == "neon-aop-products":
            self.downloads.append(rest[-1])
            return 200, self.offered[rest[-2]][rest[-1]]
        if kind == "data" and headers["X-API-Token"] != TOKEN:
            return 403, b"{}"
        data = getattr(self, kind)(*rest)
        if self.history and "history=true" in path:
            data["locationHistory"] = self.history
        return 200, json.dumps({"data": data}).encode()

    def products(self, code):
        return {"siteCodes": [{"siteCode": self.site, "availableMonths": ["2019-04"] * bool(self.offered.get(code))}]}

    def data(self, code, site, month):
        files = [
            {
                "name": name,
                "size": len(content),
                **{
                    kind: checksum(kind, content) if kind == self.checksum else None
                    for kind in ("md5", "crc32", "crc32c")
                },
                "url": f"{self.address}/{TREE}/{code}/{name}?signature=abc",
            }
            for name, content in self.offered[code].items()
        ]
        return {"release": "RELEASE-2025", "files": files}

    def locations(self, name):
        return position(399500.0, self.zone)
