"""The checkout that the tests run in."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ["cli", "api", "flows", "tasks", "report", "analysis", "storage", "vision", "methods"]
