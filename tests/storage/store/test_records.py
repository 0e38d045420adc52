import pytest
from fsspec.implementations.memory import MemoryFileSystem

from typica.errors import TypicaError
from typica.storage.store.records import read_bytes


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (FileNotFoundError("bucket/weights"), "not found"),
        (PermissionError("Access Denied"), "Access Denied"),
    ],
)
def test_only_a_missing_file_is_called_not_found(monkeypatch, error, reason):
    def failing(*_):
        raise error

    monkeypatch.setattr(MemoryFileSystem, "cat_file", failing)
    with pytest.raises(TypicaError, match=rf"Cannot read memory://bucket/weights \({reason}\)"):
        read_bytes("memory://bucket/weights")
