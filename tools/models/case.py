"""What each framework's module gives the runner."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass
class Case:
    """A model with seeded weights, built from its own config, and one real scan for it."""

    model: nn.Module
    points: Tensor
    # That a model in eval mode makes of points: (boxes, scores, labels) of a detector, or (each point's class,).
    predict: Callable[[nn.Module, Tensor], tuple[Tensor, ...]]
    # In training mode, on that scan with some boxes or classes as its truth.
    loss: Callable[[], Tensor]

    @torch.no_grad()
    def calibrate(self) -> None:
        """Gives the norms the scan's statistics and seeded shifts, so that activations neither die nor blow up."""
        norms = [each for each in self.model.eval().modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
        for norm in norms:
            norm.train().momentum = 1
            nn.init.normal_(norm.bias, 0, 0.2)
        self.predict(self.model, self.points)
        self.model.eval()


def share_kept(results: tuple[Tensor, ...], expected: tuple[Tensor, ...]) -> float:
    """Of the boxes, those that have a twin within a thousandth; or of the labels, those that are equal."""
    if len(results) == 1:
        return (results[0] == expected[0]).float().mean().item()
    boxes = expected[0][:, None]
    twins = torch.isclose(results[0], boxes, rtol=1e-3, atol=1e-3).all(2).any(1)
    return twins.sum().item() / max(len(expected[0]), len(results[0]))
