"""Fitting a network, step by step."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from crownmap.delineate.detector.training.mixture import Mixture
from crownmap.delineate.detector.training.optimiser import Optimiser
from crownmap.delineate.detector.training.windows import Batch, Windows, joined, parted

Loss = Callable[[Tensor, Tensor, Batch], Tensor]  # of an output and its descriptions
_WARM_UP = 0.04  # of the steps
_COOLING = 0.7


def training_device() -> torch.device:
    """A GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the processor has it. Elsewhere it would be emulated, many times more slowly."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def training_steps(
    network: nn.Module,
    mixture: Mixture,
    loss_of: Loss,
    *,
    steps: int,
    rate: float,
    first_step: int = 0,
    normalising_steps: int = 0,
    paces: Mapping[str, float] | None = None,
    trunk: bytes | None = None,
) -> Iterator[Tensor]:
    """Train in place, giving each step's loss.

    The rate rises, holds, and falls to zero. After `normalising_steps` the batch statistics are frozen, so that batches
    may be small and unlike each other. `paces` slow some parameters down. A `trunk` gives context, and is not trained.
    """
    device = training_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    windows, optimiser = Windows(mixture.examples, device, trunk), Optimiser(network.named_parameters(), paces or {})
    plans: Any = mixture
    on_gpu, numbers = device.type == "cuda", range(first_step, steps)
    torch.manual_seed(mixture.seed + first_step)
    for step, plan in zip(numbers, DataLoader(plans, None, sampler=numbers, num_workers=2 * on_gpu, pin_memory=on_gpu)):
        network.train(step < normalising_steps).zero_grad()
        batch = windows(plan)
        with fast_precision(device):
            outputs = map(parted, network(*map(joined, batch.inputs))) if step % 2 else network(*batch.inputs)
        output, description = outputs
        loss = loss_of(output, description, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step(rate * min((step + 1) / (_WARM_UP * steps), 1, (steps - step) / (_COOLING * steps)))
        yield loss.detach()
    network.eval()
