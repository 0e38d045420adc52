"""A type that most of the API's functions take. Importing it loads nothing heavy."""

import os

#: A path or an fsspec URL.
Location = str | os.PathLike[str]
