"""Decoding and the engine alone, with no flow or store. Needs only `vision`, torch and timm.

    python benchmarks/engine.py FOLDER MODEL --device cuda --random-weights --baseline

FOLDER holds class folders of JPEGs. Prints JSON: images a second, and the cosines with float32.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import timed

from typica.vision.engines.base import cosines
from typica.vision.extractor import load_extractor
from typica.vision.models.cards import network_card
from typica.vision.models.identity import DEFAULT_MODEL


def random_weights(model, folder):
    import timm
    from safetensors.torch import save_file

    size = {"img_size": 224} if "dinov2" in model else {}
    path = Path(folder, f"random-{os.urandom(8).hex()}")
    save_file(timm.create_model(model, **size).state_dict(), path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--random-weights", action="store_true", help="for a machine with no hub")
    parser.add_argument("--baseline", action="store_true", help="also time the tuned torch loop")
    parser.add_argument("--check", type=int, default=16, help="images to compare with float32")
    options = parser.parse_args()
    files, cores, cuda = (
        sorted(options.folder.glob("*/*")),
        os.cpu_count(),
        options.device == "cuda",
    )

    def contents(paths):
        return (path.read_bytes() for path in paths)

    with tempfile.TemporaryDirectory() as folder:
        weights = random_weights(options.model, folder) if options.random_weights else None
        card = network_card(options.model, weights)
        view = "whole" if options.model == DEFAULT_MODEL else None
        preprocessing = card.identity.preprocessing.reframed(view, None, card.patch)
        frozen = {"weights": weights.name} if weights else {}
        exact = replace(card.identity, options=preprocessing.options(), frozen=frozen)
        # As on a worker: a GPU takes two jobs at once, and a CPU one for each core.
        jobs, hardware = (2, {"decoders": cores}) if cuda else (cores, {"streams": cores})
        fast = replace(exact, fidelity="default")
        extractor = load_extractor(fast, lambda _: weights, device=options.device, **hardware)
        extractor(contents(files[: 4 * extractor.engine.batch]))
        start = time.perf_counter()
        with ThreadPoolExecutor(jobs) as pool:
            done = list(pool.map(extractor, (contents(files[job::jobs]) for job in range(jobs))))
        result = {
            "engine": extractor.engine.name,
            "rate": len(files) / (time.perf_counter() - start),
        }
        assert sum(len(part.features) for part in done) == len(files)
        if checked := files[::jobs][: options.check]:
            reference = load_extractor(exact, lambda _: weights, device=options.device)
            found = cosines(done[0].features[: len(checked)], reference(contents(checked)).features)
            result |= {"mean_cosine": np.mean(found), "least_cosine": np.min(found)}
    if options.baseline:
        loop = [sys.executable, Path(__file__).with_name("torch_loop.py"), options.folder]
        loop += [options.model, "tuned", "--device", options.device, "--random-weights"]
        result["baseline"] = timed(*loop).result["rate"]
    print(json.dumps(result))


if __name__ == "__main__":
    main()
