"""The model families: from a model's name to its identity and its network."""
