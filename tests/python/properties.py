"""Settings and draws for the property tests.

Every run draws the same examples. For a longer search: LANEWISE_EXAMPLES=5000 pytest --hypothesis-seed=N
"""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from numpy_cases import make, typed


def seeded(examples):
    """Decorates a @given test, which then tries this many examples."""
    longer = os.environ.get("LANEWISE_EXAMPLES")
    return settings(
        max_examples=int(longer or examples),
        derandomize=not longer,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def pick(draw, options):
    return draw(st.sampled_from(list(options)))


def any_case(draw, names, but=()):
    """One of these cases, of any size and type."""
    name, dtype = pick(draw, typed(names, but))
    rows, seed = draw(st.integers(0, 24)), draw(st.integers(0, 2**16))
    return make(name, rows, dtype, seed, lambda low, high: draw(st.integers(low, high)))
