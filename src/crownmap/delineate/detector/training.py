"""Fitting the network."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownmap.base.progress import task
from crownmap.delineate.detector.examples import Example
from crownmap.delineate.detector.network import CrownNetwork, local_maximum
from crownmap.delineate.detector.samples import draw_batch

# Patches, and the side in pixels of the window to cut from each.
Batch = tuple[Sequence[Example], int]


def fit_network(
    network: CrownNetwork,
    choose: Callable[[np.random.Generator], list[Batch]],
    *,
    steps: int,
    rate: float,
    seed: int,
    normalising_steps: int = 0,
) -> None:
    """Train in place on the batches that `choose` gives each step, on a GPU if there is one.

    The rate rises, holds and falls to zero. After `normalising_steps` the batch statistics are frozen, so that
    batches may be small and unlike each other.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    random = np.random.default_rng(seed)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    with task("Training the detector", steps, "steps") as advance:
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / (0.03 * steps), 1, (steps - step) / (0.8 * steps))
            network.train(step < normalising_steps).zero_grad()
            batches = choose(random)
            pixels = np.array([len(examples) * canvas**2 for examples, canvas in batches])
            for (examples, canvas), share in zip(batches, pixels / pixels.sum()):
                batch = [part.to(device) for part in draw_batch(examples, canvas, random)]
                inputs = [part.contiguous(memory_format=torch.channels_last) for part in batch[:3]]
                (float(share) * _loss(network(*inputs), *batch[3:])).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
            optimiser.step()
            advance(1)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]


def _loss(output: Tensor, heat: Tensor, owner: Tensor, weight: Tensor, valid: Tensor, height: Tensor) -> Tensor:
    """Quality focal loss on centres, generalised IoU on boxes, and cross entropy on each box's own IoU.

    Guessing the canopy's relief, where height was withheld, teaches far more of what a tree looks like than boxes do.
    """
    cells = torch.arange(output.shape[-1], device=output.device) + 0.5
    centres = torch.stack(torch.meshgrid(cells, cells, indexing="xy"))
    boxes = torch.cat([centres - output[:, 2:4], centres + output[:, 4:6]], 1)
    overlap, unused_hull = _overlap(boxes, owner)
    crowns = weight.sum().clamp(min=1)
    centre_error = functional.binary_cross_entropy_with_logits(output[:, 0], heat, reduction="none")
    centre_loss = (centre_error * (output[:, 0].sigmoid() - heat).square() * valid).sum() / crowns
    box_loss = ((1 - overlap + unused_hull) * weight).sum() / crowns
    quality_error = functional.binary_cross_entropy_with_logits(output[:, 1], overlap.detach(), reduction="none")
    known, height = height.isfinite()[:, 0], height.nan_to_num()
    relief = (height / local_maximum(height, 15).clamp(min=5))[:, 0]
    relief_error = functional.binary_cross_entropy_with_logits(output[:, 6], relief, reduction="none")
    return centre_loss / 2 + 3 * box_loss + (3 * quality_error * valid + 2 * relief_error * known).mean()


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and the share of the enclosing box that neither covers."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[:, 0] * sides[:, 1]

    low, high = torch.minimum(first, second), torch.maximum(first, second)
    common = area(high[:, :2], low[:, 2:])
    union = area(first[:, :2], first[:, 2:]) + area(second[:, :2], second[:, 2:]) - common + 1e-6
    return common / union, 1 - union / (area(low[:, :2], high[:, 2:]) + 1e-6)
