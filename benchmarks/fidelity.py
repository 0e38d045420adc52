"""Default features against float32 on real photographs, through `typica run`.

python benchmarks/fidelity.py SOURCE [--model NAME] [--precision auto|int8]
"""

import argparse
import tempfile

import numpy as np

from typica import api
from typica.vision.engines.base import cosines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--model")
    parser.add_argument("--precision", choices=["auto", "int8"], default="auto")
    options = parser.parse_args()
    found = []
    for precision in (options.precision, "float32"):
        with tempfile.TemporaryDirectory() as store:
            done = api.run(options.source, store, model=options.model, precision=precision)
            print(*done.engines)
            splits = [api.open_dataset(store, split) for split in done.splits]
            found.append(
                [np.concatenate([s[n].values for s in splits]) for n in ("features", "predicted")]
            )
    (features, predicted), (exact, expected) = found
    cosine = cosines(features, exact)
    print(
        f"{len(cosine)} images: mean cosine {cosine.mean():.6f}, least {cosine.min():.6f}, "
        f"same predicted class {np.mean(predicted == expected):.1%}"
    )


if __name__ == "__main__":
    main()
