"""How many copies are found, how many falsely, and what a million copies of one image cost.

    python benchmarks/copies.py DATA [planted] [cifair] [million]

DATA holds caltech40/, imagewoof/, imagenet20/, cifar100/ and cifair/. The constants were fitted to
every other class (the first, the third and so on), so copies are planted in the rest. The stores in
--work are reused, so remove them after a change to the code.
"""

import argparse
import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps
from timing import row, typica


def resize(image, rng):
    factor = rng.uniform(0.5, 0.8)
    size = [max(round(side * factor), 1) for side in image.size]
    return image.resize(size, Image.Resampling.LANCZOS)


def recompress(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(30, 71)))
    return Image.open(file).convert(image.mode)


def mirror(image, rng):
    return ImageOps.mirror(image)


def _window(image, share, across, down):
    width, height = (round(side * share) for side in image.size)
    left, top = round(across * (image.width - width)), round(down * (image.height - height))
    return image.crop((left, top, left + width, top + height))


def crop(image, rng):
    """The middle 75% of each side."""
    return _window(image, 0.75, 0.5, 0.5)


def crop_off_centre(image, rng):
    """From 75% to 90% of each side, anywhere in the picture."""
    return _window(image, rng.uniform(0.75, 0.9), *rng.uniform(0, 1, 2))


def rotate(image, rng):
    """By 1 to 7 degrees either way, which leaves black corners."""
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(1, 7), Image.Resampling.BICUBIC)


def brightness(image, rng):
    return ImageEnhance.Brightness(image).enhance(1 + rng.choice([-1, 1]) * rng.uniform(0.15, 0.35))


def burst(image, rng):
    """Another frame of a burst: up to 3% of shift, a little exposure and sensor noise."""
    pixels = np.asarray(_window(image, 0.97, *rng.uniform(0, 1, 2))) * rng.uniform(0.96, 1.04)
    return Image.fromarray((pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8))


def mixture(image, rng):
    """Three changes at once."""
    changes = [rotate, crop_off_centre, mirror, brightness, resize, recompress]
    for index in sorted(rng.choice(len(changes), 3, replace=False)):
        image = changes[index](image, rng)
    return image


#: Each takes a Pillow image and a NumPy generator, and returns a copy of the image.
SORTS = {
    sort.__name__: sort
    for sort in (
        *(resize, recompress, mirror, crop, crop_off_centre),
        *(rotate, brightness, burst, mixture),
    )
}


def stored(source, store):
    """Run typica, and return the exported table of all splits."""
    from typica import api

    splits = api.run(source, store, allow_removals=True).splits
    table = pd.concat(api.open_table(store, split) for split in splits)
    return table.set_index(table.split + "/" + table.path)


def same_group(table, first, second):
    groups = table.copy_group.fillna("")
    return (groups[first].to_numpy() == groups[second].to_numpy()) & (
        groups[first].to_numpy() != ""
    )


def plant_in_folder(data, source, each, rng, half):
    """Copy class folders and add copies. Return the sort, the original and the copy of each."""
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(data, source, copy_function=shutil.copyfile)
    files = [
        file for folder in sorted(source.iterdir())[half::2] for file in sorted(folder.iterdir())
    ]
    planted = []
    for sort, index in zip([*SORTS] * each, rng.permutation(len(files)), strict=False):
        copy = files[index].with_name(f"{sort}_{files[index].stem}.jpg")
        SORTS[sort](Image.open(files[index]).convert("RGB"), rng).save(copy, quality=90)
        planted.append((sort, *(f"train/{f.relative_to(source)}" for f in (files[index], copy))))
    return planted


def plant_in_array(data, source, each, rng, half):
    """The same for a .npz file, in which a copy is brought back to the size of the others."""
    arrays = np.load(data)
    images, labels = list(arrays["images"]), list(arrays["labels"])
    rows = np.flatnonzero(np.unique(labels, return_inverse=True)[1] % 2 == half)
    planted = []
    for sort, index in zip([*SORTS] * each, rng.permutation(rows), strict=False):
        planted.append((sort, f"train/{index}", f"train/{len(images)}"))
        original = Image.fromarray(images[index])
        images.append(np.asarray(SORTS[sort](original, rng).resize(original.size)))
        labels.append(labels[index])
    np.savez(source, images=images, labels=labels)
    return planted


def planted(options):
    row("Collection", "Copies", *SORTS, "All")
    for name, data, plant, each in (
        ("caltech40", "caltech40", plant_in_folder, 40),
        ("imagewoof", "imagewoof/train", plant_in_folder, 20),
        ("imagenet20", "imagenet20", plant_in_folder, 20),
        ("cifar100.npz", "cifar100/train.npz", plant_in_array, 40),
    ):
        source, rng = options.work / name, np.random.default_rng(options.seed)
        half = 0 if options.tuning else 1
        sorts, originals, copies = map(
            list, zip(*plant(options.data / data, source, each, rng, half), strict=True)
        )
        table = stored(source, options.work / f"{source.stem}-store")
        found = pd.Series(same_group(table, originals, copies))
        shares = [*found.groupby(sorts).mean()[[*SORTS]], found.mean()]
        row(source.stem, len(found), *(f"{share:.1%}" for share in shares))


def cifair(options):
    """The list is not complete, so a link that it lacks needs a look before it counts as false."""
    table = stored(options.data / "cifair", options.work / "cifair-store")
    pairs = pd.read_csv(options.data / "cifair" / "pairs.csv", dtype=str)
    tests, trains = list("test/" + pairs.test), list("train/" + pairs.train)
    found = same_group(table, tests, trains)
    known = {name: {name} for name in table.index}
    for test, train in zip(tests, trains, strict=True):
        joined = known[test] | known[train]
        known.update(dict.fromkeys(joined, joined))
    unlisted = [
        [min(known[name]) for name in group.index]
        for _, group in table[table.copy_group.fillna("") != ""].groupby("copy_group")
    ]
    row("Pairs", "Found", "Of one shot", "Found", "Links that the list lacks")
    shot = (pairs.kind == "same shot").to_numpy()
    extra = sum(len(set(group)) - 1 for group in unlisted)
    row(len(found), found.sum(), shot.sum(), found[shot].sum(), extra)


def million(options):
    """Rows of features that are nearly all one row, exactly or with noise and another length."""
    row("Copies", "Rows", "Largest group", "Seconds for copies", "Largest process, MB")
    for title, noise in ("exact", 0), ("near", 0.01):
        rng = np.random.default_rng(options.seed)
        features = rng.standard_normal((options.rows + 10_000, 64), np.float32)
        # At one length, the run would take the row for a common offset, and remove it.
        lengths = 1 + 50 * noise * rng.random((options.rows, 1), np.float32)
        features[: options.rows] = lengths * (features[-1] + noise * features[: options.rows])
        with tempfile.TemporaryDirectory() as folder:
            source, store = Path(folder, "in.npz"), Path(folder, "store")
            np.savez(source, features=features, labels=rng.integers(10, size=len(features)))
            done = typica("run", source, "--store", store)
            largest = stored(source, store).copy_group.replace("", None).value_counts().max()
        row(title, len(features), largest, f"{done.stage('Copies'):.1f}", f"{done.largest:,.0f}")


def main():
    measurements = {function.__name__: function for function in (planted, cifair, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(measurements)}")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks/copies"))
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the copies of one image")
    parser.add_argument("--tuning", action="store_true", help="plant in the other classes")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.names or measurements:
        measurements[name](options)


if __name__ == "__main__":
    main()
