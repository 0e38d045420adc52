"""Hand-made descriptors, which need no weights."""
