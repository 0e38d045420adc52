"""The errors and failures that typica reports to its users."""

from dataclasses import dataclass


class TypicaError(Exception):
    """A problem that the user can mend, such as bad input or a source that cannot be reached.

    Its message names the object, the value and the remedy. The command line prints it as it is.
    """


class DamagedStoreError(TypicaError):
    """A chunk or record that a commit relies on is missing, or fails its checksum.

    `run` with `verify=True` rebuilds what is lost.
    """


class RefusedError(TypicaError):
    """A run found that the collection is not fit to be committed, and stopped."""


class SupersededError(TypicaError):
    """Another writer made a commit first, so the work must be built on that one."""


@dataclass(frozen=True)
class Failure:
    """An image that could not be used. It never stops the others.

    Attributes
    ----------
    path : str
        The image, as the source names it.
    reason : str
        Why it could not be used.
    """

    path: str
    reason: str
