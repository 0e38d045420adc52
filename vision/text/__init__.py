"""The text model, CLIP, which places images and descriptions in one space.

It has two networks, or towers: `images` runs one and `descriptions` the other.
"""

from ...errors import TypicaError

#: The repository on the Hugging Face Hub that has both towers and the tokenizer.
TEXT_MODEL = "timm/vit_base_patch32_clip_224.openai"
#: timm's name for its image tower, with the activation that it was trained with.
IMAGE_TOWER = "vit_base_patch32_clip_quickgelu_224.openai"
#: The length of an embedding.
TEXT_WIDTH = 512


def unavailable(cause: object) -> TypicaError:
    """Make the error for a text model that could not be downloaded or read."""
    reason = " ".join(str(cause).split())[:200].partition(". ")[0].rstrip(".")
    return TypicaError(
        f"Cannot load the text model {TEXT_MODEL} ({reason}): check the connection to "
        "huggingface.co, or copy the Hugging Face cache from a machine that has the model."
    )
