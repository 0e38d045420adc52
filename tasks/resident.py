"""A task's result that stays on its worker without taking up the worker's memory."""

import os
import pickle
import tempfile
import weakref
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Resident(Generic[Value]):
    """Keeps a value in a nameless temporary file, which goes with this object or its process.

    A million documents' weights on a thousand topics take 4 GB, and EM holds three such sets.
    The operating system keeps as much of them in memory as it can spare.
    """

    def __init__(self, value: Value) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        self._bytes = self._file.tell()

    def value(self) -> Value:
        return pickle.loads(os.pread(self._file.fileno(), self._bytes, 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self.value(),)

    def __sizeof__(self) -> int:
        """Tells the scheduler what moving it would cost, so that tasks come to it instead."""
        return self._bytes
