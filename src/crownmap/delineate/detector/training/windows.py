"""Cutting a step's windows out of the patches, on the device that trains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownmap.delineate.detector.layout import INDICES, STRIDE
from crownmap.delineate.detector.running import trunk_context
from crownmap.delineate.detector.training import variations
from crownmap.delineate.detector.training.examples import Example
from crownmap.delineate.detector.training.mixture import WINDOW_CELLS, Plan

_MISALIGNMENT_M = 0.15  # on top of what real sensors have already
_BARE_GREENNESS = -0.02  # below this there are no leaves


class Batch(NamedTuple):
    """The network's inputs, and what is true of the same ground whichever sensors it is shown."""

    inputs: tuple[Tensor, ...]
    colour: Tensor
    height: Tensor
    open_ground: Tensor
    outlines: Tensor  # in half cells
    painted: Tensor
    boxes: Tensor


class Windows:
    """Called with a plan, it gives the batch. With a `trunk`, what that sees is the last of the inputs."""

    def __init__(self, examples: Sequence[Example], device: torch.device, trunk: bytes | None = None) -> None:
        self._examples, self._device, self._trunk = examples, device, trunk
        self._held: dict[tuple[int, str], Tensor] = {}

    def __call__(self, plan: Plan) -> Batch:
        frames, shown, hints, blur, magnified, painted, boxes = (
            torch.as_tensor(part).to(self._device, non_blocking=True) for part in plan[1:]
        )
        patches, cells = plan.patches, painted.shape[-1]
        has_colour, has_height, has_spectra = (shown > 0).T[..., None, None, None]
        askew = frames + functional.pad(_MISALIGNMENT_M * torch.randn_like(frames[..., 2:]), (2, 0))
        colour = variations.recoloured(self._cut(patches, "colour", 3, frames, cells * STRIDE) / 255, blur)
        height = self._cut(patches, "height", 1, askew, cells, "nearest")
        height = variations.stretched(height, magnified, has_height)
        spectral = self._cut(patches, "spectral", INDICES, askew, cells)
        greenness = self._cut(patches, "greenness", 1, frames, cells)
        open_ground = (self._cut(patches, "open_ground", 1, frames, cells) > 0.5) | (greenness < _BARE_GREENNESS)
        inputs = (
            colour.where(has_colour, torch.nan),
            variations.resurveyed(height).where(has_height, torch.nan),
            variations.with_fewer_bands(spectral).where(has_spectra, torch.nan),
            variations.by_another_camera(greenness, spectral[:, :1]).where(has_colour & ~has_spectra, torch.nan),
            hints[..., None, None].expand(-1, -1, cells, cells),
        )
        outlines = self._cut(patches, "outlines", 1, frames, 2 * cells, "nearest").nan_to_num().long()
        context = [_context(self._trunk, *inputs[:2])] if self._trunk else []
        return Batch((*inputs, *context), colour, height, open_ground[:, 0], outlines, painted, boxes)

    def _cut(
        self, patches: Sequence[int], name: str, bands: int, frames: Tensor, side: int, mode: str = "bilinear"
    ) -> Tensor:
        """One layer of every window, NaN where it has none."""
        examples = [self._examples[patch] for patch in patches]
        layers = {index: getattr(one, name) for index, one in enumerate(examples) if getattr(one, name) is not None}
        if not layers:
            return torch.full((len(examples), bands, side, side), torch.nan, device=self._device)
        rows, columns = np.max([layer.shape[1:] for layer in layers.values()], axis=0).tolist()
        sources = torch.full((len(examples), bands, rows, columns), torch.nan, device=self._device)
        for index, layer in layers.items():
            if (key := (patches[index], name)) not in self._held:
                self._held[key] = torch.as_tensor(layer, device=self._device)
            first = int(torch.randint(len(layer) - bands + 1, ()))  # heights may have several sources
            sources[index, :, : layer.shape[1], : layer.shape[2]] = self._held[key][first : first + bands]
        present = sources[:, :1] > 0 if name == "colour" else sources[:, :1].isfinite()
        spans = torch.tensor([[columns * one.pixel_of(name), rows * one.pixel_of(name)] for one in examples])
        scaled = 2 * frames / spans.to(self._device, non_blocking=True)[..., None]
        scaled[..., 2] -= 1
        # Not `affine_grid`, whose matrix product a GPU may round to ten bits.
        steps = (torch.arange(side, device=self._device) + 0.5) * 2 / side - 1
        across, down, corner = scaled[:, None, None].unbind(-1)
        places = across * steps[:, None] + (down * steps[:, None, None] + corner)
        cut = functional.grid_sample(torch.cat([sources.nan_to_num(), present], 1), places, mode, align_corners=False)
        return cut[:, :-1] / cut[:, -1:].where(cut[:, -1:] > 0.5, torch.nan)


def _context(trunk: bytes, colour: Tensor, height: Tensor) -> Tensor:
    """Small windows go through the trunk in fours, since it takes as long for one."""
    if height.shape[-1] < WINDOW_CELLS:
        return parted(_context(trunk, joined(colour), joined(height)))
    windows = zip(colour.cpu().numpy()[:, None], height.cpu().numpy()[:, None])
    return torch.cat([torch.from_numpy(trunk_context(trunk, *window)) for window in windows]).to(colour.device)


def joined(windows: Tensor) -> Tensor:
    """Each four windows as one of twice the side. On small windows alone the network leans on their edges."""
    count, bands, side, _ = windows.shape
    return (
        windows.reshape(-1, 2, 2, bands, side, side).permute(0, 3, 1, 4, 2, 5).reshape(count // 4, bands, 2 * side, -1)
    )


def parted(windows: Tensor) -> Tensor:
    """The reverse of `joined`."""
    count, bands, side, _ = windows.shape
    quarters = windows.reshape(count, bands, 2, side // 2, 2, side // 2)
    return quarters.permute(0, 2, 4, 1, 3, 5).reshape(4 * count, bands, side // 2, -1)
