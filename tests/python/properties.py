"""Settings for the property tests.

Every run draws the same examples. For a longer search: LANEWISE_EXAMPLES=5000 pytest --hypothesis-seed=N
"""

import os

from hypothesis import HealthCheck, settings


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
