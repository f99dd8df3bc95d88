"""The networks that come with crownmap, each read once."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from crownmap.delineate.detector.running import TRUNK_GRAPH
from crownmap.models.file import BUNDLED, ModelFile, read_model

ACCURATE, FAST, START = "crowns.model", "crowns-fast.model", "start.model"


@cache
def bundled_model(file: str) -> ModelFile:
    """The starting network has the same trunk as the accurate one, which is stored once."""
    model = read_model(BUNDLED / file, "crowns")
    if file == START:
        return replace(model, blobs=model.blobs | {TRUNK_GRAPH: bundled_model(ACCURATE).blobs[TRUNK_GRAPH]})
    return model


def packed(blobs: Mapping[str, bytes]) -> dict[str, bytes | str]:
    """With a file's name in place of each graph that is bundled, so that no task carries 30 MB to its worker."""
    return {
        name: next((file for file in (ACCURATE, FAST) if bundled_model(file).blobs.get(name) == blob), blob)
        for name, blob in blobs.items()
    }


def unpacked(blobs: Mapping[str, bytes | str]) -> dict[str, bytes]:
    return {name: bundled_model(own).blobs[name] if isinstance(own, str) else own for name, own in blobs.items()}
