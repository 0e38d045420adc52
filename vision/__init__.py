"""Bytes to vectors: decoding, networks and their engines. The only user of torch."""

from .. import offline as offline
