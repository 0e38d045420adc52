"""Whole chunks of a split's rows: what one task may write."""

from dataclasses import dataclass

import numpy as np

from ..storage.commits import Split

PART_BYTES = 256 << 20


@dataclass(frozen=True)
class Part:
    """Whole chunks of rows of one split."""

    split: Split
    rows: slice

    def read(self, column: str) -> np.ndarray:
        return self.split.read(column, self.rows)

    def write(self, **columns: np.ndarray) -> None:
        for name, values in columns.items():
            self.split.group.write(name, self.rows.start, values)


def parts(split: Split, rows: int, max_bytes: int = PART_BYTES) -> list[Part]:
    """Parts of about `rows` rows, or fewer if their features would pass `max_bytes`."""
    rows = min(rows, max_bytes // (4 * split.width))
    return [Part(split, block) for block in split.blocks(max(round(rows / split.chunk_rows), 1))]
