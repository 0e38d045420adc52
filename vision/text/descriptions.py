"""The text model's text tower. With its conversion cached, it needs no torch."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import openvino as ov
from tokenizers import Tokenizer, Truncation

from ...methods.vectors import unit
from ..cache import cached
from ..engines.openvino import cache_key
from . import TEXT_MODEL, TEXT_WIDTH

#: The sentences in which a name or a description is embedded. Their mean stands for it.
PROMPTS = ("a photo of a {}.", "a blurry photo of the {}.", "{}")

_MOST_TOKENS = 77
_BATCH_TOKENS = 1024


class TextTower:
    """Embeds texts in the text model's space. Threads may share it.

    The model is downloaded and converted once on each machine.

    Parameters
    ----------
    precision : str, default="f32"
        The type that OpenVINO computes in. A narrower one takes longer to start.

    Attributes
    ----------
    tokenizer : tokenizers.CompiledTokenizer

    Raises
    ------
    TypicaError
        If the model cannot be downloaded.
    """

    def __init__(self, precision: str = "f32") -> None:
        folder = cached(f"text-{cache_key(TEXT_MODEL)}", _convert)
        settings = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
        with ThreadPoolExecutor(1) as pool:  # The two take most of a query's time.
            model = pool.submit(ov.Core().compile_model, folder / "model.xml", "CPU", settings)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokenizer.truncation = Truncation(max_length=_MOST_TOKENS)
            self.tokenizer, self._model = tokenizer.compile(), model.result()
        self._lock = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Embed some texts as they are, at unit length. Only 75 tokens of each count."""
        tokens = [self.tokenizer.encode(text, encode_special_tokens=True).ids for text in texts]
        by_length = defaultdict(list)
        for number, ids in enumerate(tokens):
            by_length[len(ids)].append(number)
        embeddings = np.empty((len(texts), TEXT_WIDTH), np.float32)
        with self._lock:
            for length, numbers in by_length.items():
                for start in range(0, len(numbers), size := _BATCH_TOKENS // length):
                    batch = numbers[start : start + size]
                    embeddings[batch] = self._model(np.array([tokens[at] for at in batch]))[0]
        return unit(embeddings)


def _convert(folder: Path) -> None:
    from .conversion import convert_text_tower

    convert_text_tower(folder)


@cache
def text_tower() -> TextTower:
    """Return this process's one text tower, which is loaded on the first call."""
    return TextTower()


def embed_descriptions(descriptions: Sequence[str]) -> np.ndarray:
    """Embed some names of classes, or short descriptions of what an image shows.

    Parameters
    ----------
    descriptions : sequence of str
        In English. An underscore counts as a space.

    Returns
    -------
    ndarray of shape (n_descriptions, n_dimensions)
        The mean over `PROMPTS` for each, at unit length.

    Raises
    ------
    TypicaError
        If the model cannot be downloaded.
    """
    texts = [prompt.format(text.replace("_", " ")) for text in descriptions for prompt in PROMPTS]
    return unit(text_tower()(texts).reshape(-1, len(PROMPTS), TEXT_WIDTH).mean(axis=1))
