"""Prototypes, signatures, typicality and wrong labels."""
