"""Recognising classes that have no training images."""
