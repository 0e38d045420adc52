"""The errors that typica reports to its users."""


class TypicaError(Exception):
    """A problem that the user can mend. The message names the object, the value and the remedy."""


class DamagedStoreError(TypicaError):
    """A chunk or record that a commit relies on is missing, or fails its checksum."""
