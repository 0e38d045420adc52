"""Recognising classes that have no training images.

This module holds only the names of the choices, so that importing it does not load NumPy.
"""

from typing import Literal, get_args

Method = Literal["prototypes", "topics", "paper"]
Codebook = Literal["coarse", "fine", "jcofi", "cofi"]

#: The options of `zeroshot fit` that a store remembers, apart from the hierarchy.
Option = Literal[
    "method", "codebook", "unseen", "unlabelled", "trees", "leaves", "topics", "iterations", "seed"
]
OPTIONS: tuple[Option, ...] = get_args(Option)
