"""What each framework's module gives the runner."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass
class Case:
    """A model with seeded weights, built from its own config, and one real scan for it."""

    model: nn.Module
    # In eval mode, from the points: (boxes, scores, labels) of a detector, or (each point's class,).
    predict: Callable[[], tuple[Tensor, ...]]
    # In training mode, on that scan with some boxes or classes as its truth.
    loss: Callable[[], Tensor]
