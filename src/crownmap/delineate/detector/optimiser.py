"""Muon (Jordan et al. 2024): momentum made orthogonal, which learns more than Adam from each window."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_ADAM_RATE = 0.3  # of the rate, which is the share by which a step changes a filter


class Optimiser:
    """Muon for the hidden filters, and AdamW for the first and last layers, gains and biases."""

    def __init__(self, parameters: Iterable[tuple[str, nn.Parameter]]) -> None:
        trained = {name: value for name, value in parameters if value.requires_grad}
        hidden = {name for name, value in trained.items() if value.ndim == 4} - {"sensors.weight", "head.weight"}
        self._filters = [(value, torch.zeros_like(value)) for name, value in trained.items() if name in hidden]
        others = [value for name, value in trained.items() if name not in hidden]
        self._adam = torch.optim.AdamW(others, weight_decay=0, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = _ADAM_RATE * rate
        self._adam.step()
        for weight, momentum in self._filters:
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)
            update = _orthogonal(ahead.flatten(1))
            size = rate * float(weight.norm()) / min(update.shape) ** 0.5
            weight.sub_(update.reshape(ahead.shape).permute(0, 3, 1, 2), alpha=size)


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with its singular values near 1. The iteration runs on its Gram matrix, which is far smaller."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    first, third, fifth = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    scale = gram.norm().clamp(min=1e-12)  # a tighter bound on the largest singular value, which saves an iteration
    gram = gram / scale
    product = torch.eye(len(gram), device=gram.device) / scale.sqrt()
    for iteration in range(_ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=third, alpha=fifth)
        factor.diagonal().add_(first)
        product = factor @ product
        if iteration < _ITERATIONS - 1:
            gram = factor @ gram @ factor
    return product @ matrix
