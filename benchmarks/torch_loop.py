"""The loop that people write with timm and a DataLoader, as a baseline. Prints its steady rate.

`plain` is float32. `tuned` adds channels-last and the device's fast low precision, where it has
one. `compiled` adds torch.compile to that.
"""

import argparse
import json
import os
import time

import typica.offline  # noqa: F401

# isort: split
import timm
import torch
from torchvision.datasets import ImageFolder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("model")
    parser.add_argument("settings", choices=["plain", "tuned", "compiled"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--random-weights", action="store_true")
    options = parser.parse_args()
    cuda, tuned = options.device == "cuda", options.settings != "plain"

    size = {"img_size": 224} if "dinov2" in options.model else {}
    model = timm.create_model(options.model, not options.random_weights, num_classes=0, **size)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(size, model=model))
    loader = torch.utils.data.DataLoader(
        ImageFolder(options.folder, transform),
        batch_size=128 if cuda else 8 if tuned else 32,
        num_workers=os.cpu_count(),
        pin_memory=cuda,
    )
    layout = torch.channels_last if tuned else torch.contiguous_format
    model = model.eval().to(options.device, memory_format=layout)
    if options.settings == "compiled":
        model = torch.compile(model, options={"freezing": True})
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    low = tuned and (cuda or (wide and torch.cpu._is_avx512_bf16_supported()))
    kind = torch.float16 if cuda else torch.bfloat16

    def embed(batch):
        with torch.no_grad(), torch.autocast(options.device, kind, enabled=low):
            return model(batch.to(options.device, non_blocking=True, memory_format=layout))

    if tuned:  # Compiling and choosing kernels belong to the start-up.
        embed(torch.zeros(loader.batch_size, *loader.dataset[0][0].shape))
    start = time.perf_counter()
    features = torch.cat([embed(batch) for batch, _ in loader]).cpu()
    print(json.dumps({"rate": len(features) / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
