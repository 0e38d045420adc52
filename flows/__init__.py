"""Prefect flows: the order of stages, fan-out and progress; starting a server and a cluster."""

from .. import offline as offline
