"""Converts the text tower for OpenVINO, after which a query needs no torch."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import open_clip
import openvino as ov
import torch
from huggingface_hub import hf_hub_download

from . import TEXT_MODEL, unavailable


class _TextTower(torch.nn.Module):
    """Takes only as many tokens as a text has, where open_clip pads every text to 77."""

    def __init__(self, clip: Any) -> None:
        super().__init__()
        del clip.visual
        self.clip: Any = clip

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        clip, length = self.clip, tokens.shape[1]
        states = clip.token_embedding(tokens) + clip.positional_embedding[:length]
        states = clip.transformer(states, attn_mask=clip.attn_mask[:length, :length])
        return clip.ln_final(states[:, -1]) @ clip.text_projection


def convert_text_tower(folder: Path) -> None:
    """Download the text model, and convert its text tower.

    Parameters
    ----------
    folder : Path
        Receives tokenizer.json, model.xml and model.bin. The model maps tokens of shape
        (n_texts, n_tokens), whose last column is the end of the text, to embeddings.

    Raises
    ------
    TypicaError
        If the model cannot be downloaded.
    """
    try:
        shutil.copy(hf_hub_download(TEXT_MODEL, "tokenizer.json"), folder)
        clip = open_clip.create_model(f"hf-hub:{TEXT_MODEL}", require_pretrained=True)
    except Exception as error:  # The hub and the library raise errors of many kinds.
        raise unavailable(error) from error
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        axes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
        example = torch.zeros(2, 8, dtype=torch.int64)
        program = torch.export.export(_TextTower(clip).eval(), (example,), dynamic_shapes=[axes])
        model = ov.convert_model(program)
    model.reshape([-1, -1])
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
