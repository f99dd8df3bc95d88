"""Training the networks, and scoring crowns with them."""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from traits.cameras import as_tensor, coarsened, cropped, middle, varied
from traits.examples import CROP_MARGIN_M
from traits.networks import DeadNetwork, HeightNetwork, LeafNetwork

CAMERAS, CHIPS = 4, 24  # in a batch: several cameras, or its normalisation would undo them
STAND_LABEL_WEIGHT = 0.4  # against a stem's label
LEAF_CAST, DEAD_CAST = 0.06, 0.025  # grey against green is much of what marks a dead crown
DEAD_WEIGHT = 2  # dead crowns are few; calibration undoes it
SOURCE_WEIGHTS = {"crops": 1, "plots": 0.5, "idtrees": 0.5, "naip": 0.25}  # the last three hold only the living


def _fit(build, batch, steps, rate, decay):
    torch.manual_seed(0)
    network, random = build().to(memory_format=torch.channels_last), np.random.default_rng(0)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.15)
    for _ in range(steps):
        *inputs, truth = batch(random)
        optimiser.zero_grad()
        scores = network(*inputs).view(len(truth), -1)
        binary_cross_entropy_with_logits(scores, truth[:, None].expand_as(scores)).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def _batches(examples, truth, chances, view):
    sides, truth, ends = torch.from_numpy(examples.sides), torch.tensor(truth.to_numpy(np.float32)), np.cumsum(chances)

    def batch(random):
        rows = np.searchsorted(ends.to_numpy(), random.random((CAMERAS, CHIPS)) * ends.iloc[-1])
        views = [view(as_tensor(examples.chips[own]), sides[own], random) for own in rows]
        return *(torch.cat(part) for part in zip(*views)), truth[rows.ravel()]

    return batch


def even_chances(table, label, weight=1.0):
    """Chances that give both labels half, and a site's trees of one label the square root of their number."""
    chances = weight / np.sqrt(table.assign(weight=weight).groupby(["site", label])["weight"].transform("sum"))
    return chances / chances.groupby(table[label]).transform("sum") / 2


def fit_leaf(examples, steps):
    def view(chips, sides, random):
        # Some crops have no surroundings, and so a lack of them must say nothing.
        bare = torch.from_numpy(random.random((len(chips), 1)) < 0.15)
        chips = cropped(chips, torch.where(bare, sides / 2 + CROP_MARGIN_M, torch.inf))
        return varied(chips, sides, LEAF_CAST, random)

    table = examples.table
    chances = even_chances(table, "conifer", np.where(table["field"], 1, STAND_LABEL_WEIGHT))
    return _fit(LeafNetwork, _batches(examples, table["conifer"], chances, view), steps, 6e-3, 0.05)


def fit_dead(examples, steps):
    def view(chips, sides, random):
        # Smaller boxes on the same crowns teach that small trees die too.
        tighter = torch.from_numpy(random.uniform(0.55, 1.3, (len(chips), 1)).clip(max=1)).float()
        return varied(chips, (sides * tighter).clamp(min=1), DEAD_CAST, random)

    table = examples.table
    chances = table["source"].map(SOURCE_WEIGHTS) * np.where(table["dead"], DEAD_WEIGHT, 1)
    return _fit(DeadNetwork, _batches(examples, table["dead"], chances, view), steps, 8e-3, 0.05)


def fit_height(table, profiles, steps):
    ends, truth = np.cumsum(even_chances(table, "conifer").to_numpy()), torch.tensor(table["conifer"].to_numpy("f4"))

    def batch(random):
        rows = np.searchsorted(ends, random.random(256) * ends[-1])
        return torch.from_numpy(profiles[rows]), truth[rows]

    return _fit(HeightNetwork, batch, steps, 1e-2, 0.1)


@torch.no_grad()
def chip_scores(network, examples, pixel_m):
    parts = np.array_split(np.arange(len(examples.chips)), len(examples.chips) // 128 + 1)
    sides = torch.from_numpy(examples.sides)
    views = ((middle(coarsened(as_tensor(examples.chips[rows]), pixel_m)), sides[rows]) for rows in parts)
    return torch.cat([network(*view) for view in views]).numpy()


@torch.no_grad()
def profile_scores(network, profiles):
    return network(torch.from_numpy(profiles)).numpy()
