"""A store's zero-shot `model`, its `predictions`, and the `selection` of images that they use."""
