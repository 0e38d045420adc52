"""From a model's name to its identity and its network or descriptor. Start at `families`."""
