"""Times lanewise beside its peers and the machine's limits. scripts/bench runs it."""
