"""The array forms of the canopy methods' steps, against their definitions worked out cell by cell."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from crownmap.delineate.cells import connected_crowns, trace_outlines
from crownmap.delineate.treetops import find_treetops
from crownmap.delineate.voronoi import nearest_top, trim
from crownmap.scene.grid import Grid

shapes, seeds = st.tuples(st.integers(1, 14), st.integers(1, 14)), st.integers(0, 1000)


def scattered(random, shape, most):
    cells = np.argwhere(np.ones(shape))
    return random.permutation(cells)[: random.integers(0, most + 1)]


@given(shapes, seeds)
def test_a_top_is_the_first_highest_cell_in_its_window(shape, seed):
    random = np.random.default_rng(seed)
    heights, radii = random.integers(0, 9, shape).astype(np.float32), random.uniform(0.5, 4, shape)
    cells = np.argwhere(np.ones(shape))
    expected = []
    for cell in cells:
        window = cells[np.hypot(*(cells - cell).T) <= max(radii[tuple(cell)], 1.5)]
        if heights[tuple(cell)] >= 2 and (window[heights[tuple(window.T)].argmax()] == cell).all():
            expected.append(cell.tolist())
    assert find_treetops(heights, radii, 2).tolist() == expected


@given(shapes, seeds, st.floats(0, 9))
def test_a_cell_goes_to_the_first_nearest_top_unless_trimmed(shape, seed, reach):
    random = np.random.default_rng(seed)
    tops, heights = scattered(random, shape, 9), random.uniform(0, 9, shape)
    radii, floors = random.uniform(0, 6, (2, len(tops)))
    labels = nearest_top(shape, tops, reach)
    trim(labels, heights, tops, radii, floors)
    for cell in np.ndindex(shape):
        squares = ((tops - cell) ** 2).sum(axis=1)
        top = squares.argmin() if len(tops) else -1
        kept = top >= 0 and squares[top] <= min(reach, radii[top]) ** 2 and heights[cell] >= floors[top]
        assert labels[cell] == (top if kept else -1)


@given(shapes, seeds)
def test_a_crown_is_the_cells_joined_to_its_top_and_its_outline_surrounds_them(shape, seed):
    random = np.random.default_rng(seed)
    tops, heights = scattered(random, shape, 2), random.uniform(0, 9, shape)
    labels = np.minimum(random.choice([-1, 0, 1], shape, p=[0.15, 0.7, 0.15]), len(tops) - 1)
    kept, spans, tallest = connected_crowns(labels, tops, heights)
    grid = Grid(0, 0, 1, shape[1], shape[0])
    outlines = trace_outlines(kept, spans, np.arange(len(tops)), grid)
    labels[tuple(tops.T)] = np.arange(len(tops))
    assert len(outlines) == len(tops)
    for label, outline in enumerate(outlines):
        parts = ndimage.label(labels == label)[0]
        crown = parts == parts[tuple(tops[label])]
        assert ((kept == label) == crown).all()
        assert tallest[label] == heights[crown].max()
        assert outline.is_valid
        assert outline.bounds == tuple(grid.to_map(spans)[label])
        inside = shapely.contains_xy(outline, *grid.centres(*np.indices(shape)))
        assert (inside == ndimage.binary_fill_holes(crown)).all()
