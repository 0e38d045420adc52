"""Relating a whole collection to text, from the text model's embeddings of a sample of it."""

from .mapping import TextMap, fit_text_map

__all__ = ["TextMap", "fit_text_map"]
