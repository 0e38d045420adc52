"""One unit of work each: read from storage, call methods or vision, write to storage."""

from .. import offline as offline
