"""Labelled pictures as samples, read as a run reads them."""

import warnings
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from crownmap.classify.features import read_samples
from crownmap.classify.samples import Samples, concatenated
from crownmap.crowns.table import ID
from crownmap.delineate.detector.detector import FastDetector
from recipes.species.pictures import BOX, FAST, VIEWS

TEXTS, FLAGS = ["source", "tree", "taxonID", "scientificName", "leaf_type"], ["dead", "planted"]


def read_examples(pictures, detector, views=VIEWS):
    """A row for each crown in each view. The table has the labels, the `view`, and `crown` to tie views together."""
    parts = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of small plots with little ground, and the like
        for picture in pictures:
            boxes = picture.crowns[BOX].to_numpy()
            ids = [f"{picture.site} {picture.name} {picture.crowns['source'].iloc[0]} {n}" for n in range(len(boxes))]
            labels = picture.crowns.reindex(columns=TEXTS + FLAGS).set_axis(ids)
            labels = labels[TEXTS].astype(object).fillna("").join(labels[FLAGS].astype(float)).assign(crown=ids)
            for view in views:
                if scene := picture.scene(view):
                    crowns = gpd.GeoDataFrame({ID: ids}, geometry=shapely.box(*boxes.T), crs=scene.crs)
                    describer = FastDetector.load() if view == FAST else detector
                    described = describer.descriptions(scene, boxes) if scene.files("rgb") else None
                    samples = read_samples(scene, crowns, np.empty(0), (), described)
                    table = samples.table.assign(site=picture.site, plot=picture.name, view=view).join(labels)
                    parts.append(replace(samples, table=table.set_axis(table.index + f" {view}")))
    return concatenated(parts)


def kept(path, read):
    """The samples in a pair of files, which `read` fills if they are not there."""
    table, arrays = path.with_suffix(".parquet"), path.with_suffix(".npz")
    if not table.exists():
        samples = read()
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(arrays, **samples.features)
        samples.table.to_parquet(table)
    with np.load(arrays) as features:
        return Samples(pd.read_parquet(table), dict(features), np.empty(0))
