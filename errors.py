"""The errors and failures that typica reports to its users."""

from dataclasses import dataclass


class TypicaError(Exception):
    """A problem that the user can mend. The message names the object, the value and the remedy."""


class DamagedStoreError(TypicaError):
    """A chunk or record that a commit relies on is missing, or fails its checksum."""


class RefusedError(TypicaError):
    """A run found that the collection is not fit to be committed, and stopped."""


class SupersededError(TypicaError):
    """Another writer made a commit first, so the work must be built on that one."""


@dataclass(frozen=True)
class Failure:
    """An image that could not be used, and why. It never stops the others."""

    path: str
    reason: str
