"""Placing a batch of new images, and choosing the images that best cover a split."""
