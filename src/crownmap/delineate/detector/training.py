"""Fitting the network."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownmap.base.progress import task
from crownmap.delineate.detector import targets
from crownmap.delineate.detector.batches import Batch
from crownmap.delineate.detector.network import CrownNetwork, local_maximum
from crownmap.delineate.detector.optimiser import Optimiser
from crownmap.delineate.detector.samples import draw_batch

_WARM_UP_STEPS = 30
_CELLS_PER_CROWN = 250  # in a typical stand; it puts losses summed over crowns on the scale of those over cells
_POINT_QUALITY = 0.65  # a typical box's IoU, which stands in where a point gives none


def fit_network(
    network: CrownNetwork,
    choose: Callable[[np.random.Generator], list[Batch]],
    *,
    steps: int,
    rate: float,
    seed: int,
    cooling: float = 0.8,
    normalising_steps: int = 0,
    bfloat16: bool = False,
    after_step: Callable[[int, float], None] | None = None,
) -> None:
    """Train in place on the batches that `choose` gives each step, on a GPU if there is one.

    The rate rises, holds, and over the last `cooling` of the steps falls to zero. After `normalising_steps` the batch
    statistics are frozen, so that batches may be small and unlike each other. `after_step` gets each step and its loss.
    With `bfloat16` a step takes a third less time on processors that have that type, and far more on others.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    random, optimiser = np.random.default_rng(seed), Optimiser(network.named_parameters())
    with task("Training the detector", steps, "steps") as advance:
        for step in range(steps):
            network.train(step < normalising_steps).zero_grad()
            batches, total = choose(random), 0.0
            pixels = np.array([len(examples) * canvas**2 for examples, canvas in batches])
            for (examples, canvas), share in zip(batches, pixels / pixels.sum()):
                colour, *others, target = (part.to(device) for part in draw_batch(examples, canvas, random))
                with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                    output = network(colour.contiguous(memory_format=torch.channels_last), *others)
                loss = float(share) * _loss(output, target)
                loss.backward()
                total += loss.item()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimiser.step(rate * min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (cooling * steps)))
            advance(1)
            if after_step:
                after_step(step, total)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _loss(output: Tensor, target: Tensor) -> Tensor:
    """Quality focal loss on centres, generalised IoU on boxes, and cross entropy on each box's own IoU and on canopy.

    Guessing the canopy's relief, where height was withheld, teaches far more of what a tree looks like than boxes do.
    """

    def error(logits: Tensor, truth: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")

    centre, quality, left, top, right, bottom, relief, canopy = output.unbind(1)
    heat, known, height = target[:, targets.HEAT], target[:, targets.KNOWN], target[:, targets.HEIGHT]
    cells = torch.arange(output.shape[-1], device=output.device) + 0.5
    boxes = torch.stack([cells - left, cells[:, None] - top, cells + right, cells[:, None] + bottom], 1)
    overlap, unused_hull = _overlap(boxes, target[:, targets.BOX])
    fit = torch.where(target[:, targets.SIZED] > 0, overlap.detach(), _POINT_QUALITY * (heat > 0))
    by_crown = 0.7 * error(centre, heat) * (centre.sigmoid() - heat).square() * known
    by_crown = by_crown + 2 * (1 - overlap + unused_hull) * target[:, targets.BOX_WEIGHT]
    by_cell = 1.5 * error(quality, fit) * known
    by_cell = by_cell + 1.5 * error(canopy, target[:, targets.CANOPY]) * target[:, targets.CANOPY_WEIGHT]
    if (measured := height.isfinite()).any():
        height = height.nan_to_num()
        by_cell = by_cell + 1.5 * error(relief, height / local_maximum(height, 15).clamp(min=5)) * measured
    return (_CELLS_PER_CROWN * by_crown + by_cell).mean()


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and the share of the enclosing box that neither covers."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[:, 0] * sides[:, 1]

    low, high = torch.minimum(first, second), torch.maximum(first, second)
    common = area(high[:, :2], low[:, 2:])
    union = area(first[:, :2], first[:, 2:]) + area(second[:, :2], second[:, 2:]) - common + 1e-6
    return common / union, 1 - union / (area(low[:, :2], high[:, 2:]) + 1e-6)
