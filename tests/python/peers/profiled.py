"""Shows whether a call went to lanewise or to the peer."""

from collections import Counter
from contextlib import contextmanager

import torch


@contextmanager
def operators_run():
    """Once the block ends, it holds the number of calls of each operator in `torch.ops.lanewise` that ran."""
    calls = Counter()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield calls
    names = (event.name.partition("::") for event in profile.events())
    calls.update(name for space, _, name in names if space == "lanewise")
