import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from typica.vision.engines.base import agrees
from typica.vision.text import TEXT_MODEL
from typica.vision.text.descriptions import text_tower
from typica.vision.text.images import load_image_tower


@pytest.mark.slow
def test_both_towers_give_what_open_clip_gives():
    import open_clip
    import torch

    clip, preprocess = open_clip.create_model_from_pretrained(f"hf-hub:{TEXT_MODEL}")
    photos = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    texts = ["A dog's  Crème brûlée!", "猫", "a flower", "long " * 200]
    with torch.no_grad():
        images = clip.encode_image(torch.stack([preprocess(Image.fromarray(p)) for p in photos]))
        words = clip.encode_text(open_clip.tokenize(texts), normalize=True)
    usable, embeddings = load_image_tower()([photos[0], b"not an image", photos[1]])
    assert usable.tolist() == [True, False, True]
    assert agrees(embeddings, images.numpy())
    np.testing.assert_allclose(text_tower()(texts), words, atol=1e-4)
