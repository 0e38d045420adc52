"""Collections with known problems, made by spoiling sound ones."""

import io
import shutil
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from copies import SORTS
from defects import DEFECTS
from PIL import Image


@dataclass(frozen=True)
class Item:
    """One file. `planted` names its problem, and copies of one photograph share an `origin`."""

    split: str
    label: str
    name: str
    data: bytes
    origin: str
    planted: str = ""

    @property
    def key(self):
        return f"{self.split}/{self.label}/{self.name}"

    @property
    def image(self):
        return Image.open(io.BytesIO(self.data)).convert("RGB")

    def showing(self, image, tag, **changes):
        """The item with another picture, in the same file format."""
        name = Path(self.name)
        data = encode(image, name.suffix)
        return replace(self, name=f"{name.stem}-{tag}{name.suffix}", data=data, **changes)


def encode(image, suffix):
    image.save(file := io.BytesIO(), "PNG" if suffix == ".png" else "JPEG", quality=92)
    return file.getvalue()


def from_folder(folder, split="train"):
    return [
        Item(split, path.parent.name, name, path.read_bytes(), name)
        for path in sorted(folder.glob("*/*"))
        for name in [f"{path.parent.name}-{path.name}"]
    ]


def from_arrays(images, labels, stem="row", rows=None):
    rows = range(len(images)) if rows is None else rows
    return [
        Item("train", str(label), name, encode(Image.fromarray(image), ".png"), name)
        for row, image, label in zip(rows, images, labels, strict=True)
        for name in [f"{stem}-{row}.png"]
    ]


def write(items, folder):
    shutil.rmtree(folder, ignore_errors=True)
    for item in items:
        (folder / item.key).parent.mkdir(parents=True, exist_ok=True)
        (folder / item.key).write_bytes(item.data)
    return folder


def shuffled(items, rng):
    return [items[index] for index in rng.permutation(len(items))]


def spoil_images(items, strangers, candidates, rng):
    """Plant every problem of single images, in some 200 training images of `candidates`."""
    chosen = [item for item in items if item.split == "train" and item.label in candidates]
    train, classes, made = shuffled(chosen, rng), sorted({item.label for item in items}), []
    scale = 1 if len(items) < 1000 else 2

    def take(count):
        return [train.pop() for _ in range(count)]

    def another(label):
        return str(rng.choice([name for name in classes if name != label]))

    for item in take(15 * scale):
        made.append(replace(item, label=another(item.label), planted="wrong_label"))
    for item in take(4 * scale):
        wrong = {"label": another(item.label), "planted": "wrong_label, in bursts of 3 to 5"}
        for frame in range(rng.integers(3, 6)):
            made.append(item.showing(SORTS["burst"](item.image, rng), frame, **wrong))
    for item in shuffled(strangers, rng)[: 12 * scale]:
        made.append(replace(item, label=another(""), planted="off_topic"))
    for kind, spoil in DEFECTS.items():
        made += [item.showing(spoil(item.image, rng), kind, planted=kind) for item in take(15)]
    for sort, copy in SORTS.items():
        for split, planted in [("train", "duplicate")] * 5 + [("val", "leak")] * 3:
            (item,) = take(1)
            made += [item, item.showing(copy(item.image, rng), sort, split=split, planted=planted)]
    taken = set(chosen) - set(train)
    return [*(item for item in items if item not in taken), *made]


def spoil_classes(items, strangers, candidates, count, rng):
    """Plant `count` mixed classes, `count` pairs of twins, and a junk class.

    A mixed class trades 20% to 45% of its images for those of another, which leaves the
    collection. Twins are the two halves of a class. Returns the items, and the set of
    (kind, classes) that should be found.
    """
    members = defaultdict(list)
    for item in shuffled([item for item in items if item.split == "train"], rng):
        members[item.label].append(item)
    chosen = iter(shuffled(candidates, rng))
    size = min(len(members[candidates[0]]), len(strangers))
    members["junk"] = [replace(item, label="junk") for item in shuffled(strangers, rng)[:size]]
    truth = {("incoherent_class", ("junk",))}
    for _ in range(count):
        host, guest, halved = next(chosen), next(chosen), next(chosen)
        share = round(len(members[host]) * rng.uniform(0.2, 0.45))
        guests = members.pop(guest)[:share]
        members[host][:share] = [replace(g, label=host, planted="mixed_class") for g in guests]
        twin, half = f"{halved}_twin", len(members[halved]) // 2
        members[halved][half:] = [replace(item, label=twin) for item in members[halved][half:]]
        truth |= {("mixed_class", (host,)), ("overlapping_classes", (halved, twin))}
    return [item for group in members.values() for item in group], truth
