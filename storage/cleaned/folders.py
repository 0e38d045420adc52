"""A cleaned collection as class folders, under names that are safe on any disk."""

import io
import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ...errors import TypicaError
from ...phrases import listed
from ...vision.decoding import UnreadableImageError, decode
from ..files import drafting
from ..originals import Originals
from ..sources.entries import LOOSE, Origin
from ..sources.formats.folder import CLUTTER_NAME
from ..store.commits import TRAIN
from ..urls import explain, resolve
from .output import blocks_of

# The endings that torchvision's ImageFolder takes, and how the formats behind them start.
_ENDINGS = (".jpg", ".jpeg", ".png", ".ppm", ".pgm", ".bmp", ".tif", ".tiff", ".webp")
_STARTS = (b"\xff\xd8", b"\x89PNG", b"P5", b"P6", b"BM", b"II", b"MM", b"RIFF")
_JPEG_ENDINGS = (".jpe", ".jfif", ".mpo")
_NAME_BYTES = 240  # Disks allow 255, and a name may yet get a number and an ending.
_UNUSABLE = re.compile(r"[/\\\x00-\x1f]")
_is_clutter = re.compile(CLUTTER_NAME).search


def write_folders(
    images: pd.DataFrame,
    stamps: np.ndarray,
    originals: Originals,
    output: str,
    link: bool,
    advance: Callable[[int], None],
) -> list[str]:
    """Write images as `split/class/file`, in the formats that torchvision's ImageFolder reads.

    Parameters
    ----------
    images : DataFrame
        The rows of `decided_images` that stay.
    stamps : uint64 array of shape (position,)
        The stored stamps. A file that still has its stamp is linked without being read.
    originals : Originals
    output : str
        A new or empty folder on a disk.
    link : bool
        Whether to make symbolic links to the source's files, and not copies.
    advance : callable
        Is told each number of images that are done.

    Returns
    -------
    list of str
        Notes for the user.

    Raises
    ------
    TypicaError
        If an image has gone or changed, or the disk fails. Nothing is left behind then.
    """
    sources = originals.entries(images)
    found = np.concatenate([entries.index for entries in sources])
    if len(gone := images[~images.index.isin(found)]):
        raise _outdated(gone)
    if link and not any(_loose_roots(entries) for entries in sources):
        raise TypicaError("The source has no loose files on a disk to link to: leave out --link.")
    folders = folder_names(images["label"].unique())
    targets, done = _targets(images, folders), Counter[str]()
    with _new_folder(output) as draft:
        for folder in targets.str.replace(r"/[^/]*$", "", regex=True).unique():
            Path(draft, folder).mkdir(parents=True, exist_ok=True)
        for block in chain.from_iterable(map(blocks_of, sources)):
            places = (f"{draft}/" + targets[block.index]).to_dict()
            files = _loose_files(block) if link else {}
            unchanged = block.index[block["stamp"].to_numpy() == stamps[block.index]]
            unread = [at for at in unchanged if at in files and _is_readable(files[at])]
            for position in unread:
                os.symlink(files[position], places[position])  # noqa: PTH211
            advance(len(unread))
            for position, content in originals.read_all(block.drop(index=unread)):
                if content is None:
                    raise _outdated(images.loc[[position]])
                done[_write(content, places[position], files.get(position))] += 1
                advance(1)
    notes = _layout_notes(images, folders)
    if done["converted"]:
        notes.append(f"Files that ImageFolder cannot read, saved as PNG: {done['converted']:,}.")
    if link and (unlinked := done["copied"] + done["array"]):
        notes.append(f"Images that are not loose files on a disk, and so are copied: {unlinked:,}.")
    return notes


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Give each label a folder's name that no other has, even on a disk that ignores case.

    A label that is a usable name keeps it. The empty label has no folder.
    """
    ranked = sorted(set(labels) - {""}, key=lambda label: (_usable(label) != label, label))
    first = {_folded(_usable(label)): label for label in reversed(ranked)}
    taken, owners = set(first), set(first.values())
    names = {c: _usable(c) if c in owners else _numbered(_usable(c), "", taken) for c in ranked}
    return names | {"": ""}


def _targets(images: pd.DataFrame, folders: dict[str, str]) -> pd.Series:
    """Each image's path in the output. One that came from another class gives way to a namesake."""
    moved = (images["label"] != images["source_label"]) | (
        images["split"] != images["source_split"]
    )
    images = images.assign(moved=moved).sort_values(["moved", "path"], kind="stable")
    splits, parts = folder_names(images["split"].unique()), []
    for (split, label), paths in images.groupby(["split", "label"], sort=False)["path"]:
        names, seen = [_file_name(path) for path in paths.tolist()], set()
        keys = [_folded(name) for name in names]
        taken = set(keys)
        for place, key in enumerate(keys):
            if key in seen:
                names[place] = _numbered(*posixpath.splitext(names[place]), taken)
            seen.add(key)
        parts.append(
            posixpath.join(splits[str(split)], folders[str(label)], "")
            + pd.Series(names, paths.index)
        )
    return pd.concat(parts)


def _file_name(path: str) -> str:
    name = _usable(path.rpartition("/")[2])
    if name.lower().endswith(_ENDINGS):
        return name
    return name + (".jpg" if name.lower().endswith(_JPEG_ENDINGS) else ".png")


def _usable(name: str) -> str:
    """A name that stays inside its folder, that a disk can hold, and that no reader passes over."""
    name = _UNUSABLE.sub("_", name).encode()[:_NAME_BYTES].decode(errors="ignore")
    return f"_{name}" if not name or _is_clutter(name) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _numbered(stem: str, ending: str, taken: set[str]) -> str:
    """The first of `stem~2`, `stem~3` and so on that is not among the `taken`, which it joins."""
    # Counting from the start each time would take hours if a million files had the same name.
    number = 2 if _folded(f"{stem}~2{ending}") not in taken else len(taken) + 1
    name = next(n for i in count(number) if _folded(n := f"{stem}~{i}{ending}") not in taken)
    taken.add(_folded(name))
    return name


def _layout_notes(images: pd.DataFrame, folders: dict[str, str]) -> list[str]:
    notes = []
    if renamed := [f"{label!r} is {name!r}" for label, name in folders.items() if name != label]:
        notes.append(f"Some classes need other names as folders: {', '.join(renamed)}.")
    labels = {
        str(split): set(own) for split, own in images.groupby("split")["label"].unique().items()
    }
    for split, own in labels.items():
        if "" in own:
            bare = ((images["split"] == split) & (images["label"] == "")).sum()
            notes.append(f"Unlabelled images lie in {split}/ itself, outside any class: {bare:,}.")
        if own != {""} and (odd := (own ^ labels.get(TRAIN, own)) - {""}):
            notes.append(
                f"Only one of train and {split} has {listed(sorted(odd))}, so ImageFolder numbers "
                "their classes differently: match the classes by name."
            )
    return notes


def _loose_roots(entries: pd.DataFrame) -> dict[str, str]:
    """The folder of each of the origins that are folders on this machine."""
    origins = {packed: Origin.unpack(packed) for packed in entries["origin"].unique()}
    return {key: o.url for key, o in origins.items() if o.access == LOOSE and "://" not in o.url}


def _loose_files(entries: pd.DataFrame) -> dict[int, str]:
    """The full path of each of the entries that are files on this machine, by position."""
    roots = _loose_roots(entries)
    rows = zip(entries.index, entries["origin"], entries["member"], strict=True)
    return {at: f"{roots[key]}/{os.fsdecode(name)}" for at, key, name in rows if key in roots}


def _is_readable(file: str) -> bool:
    with suppress(OSError), open(file, "rb", buffering=0) as opened:  # noqa: PTH123
        return opened.read(8).startswith(_STARTS)
    return False


def _write(content: bytes | np.ndarray, target: str, link: str | None) -> str:
    """Write one image to a new file, and say how."""
    if isinstance(content, np.ndarray):
        pixels = content[..., 0] if content.shape[2:] == (1,) else content
        how, content = "array", _png(Image.fromarray(pixels))
    elif not content.startswith(_STARTS):
        try:
            how, content = "converted", _png(decode(content))
        except UnreadableImageError as error:
            raise TypicaError(
                f"{Path(target).stem} cannot be converted ({error}): "
                "install the extras that the run had, such as [heic]."
            ) from error
    elif link:
        os.symlink(link, target)  # noqa: PTH211
        return "linked"
    else:
        how = "copied"
    with open(target, "xb") as file:  # noqa: PTH123
        file.write(content)
    return how


def _png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


@contextmanager
def _new_folder(output: str) -> Iterator[str]:
    """Provide a hidden folder inside `output`, whose content moves up once it is complete.

    An empty `output` may be a mount point or the working folder, so it is never replaced.
    """
    fs, path = resolve(output)
    existed = Path(path).exists()
    try:
        with drafting(fs, f"{path}/.typica") as draft:
            yield draft
            # `train` arrives last, since a program takes it as the sign that all is there.
            for split in sorted(Path(draft).iterdir(), key=lambda split: split.name == TRAIN):
                split.rename(Path(path, split.name))
    except OSError as error:
        raise TypicaError(
            f"Cannot write {output} ({explain(error)}): free some space or write elsewhere."
        ) from error
    finally:
        if not existed:
            with suppress(OSError):  # It is removed only if it is empty.
                Path(path).rmdir()


def _outdated(images: pd.DataFrame) -> TypicaError:
    names = listed((images["source_split"] + "/" + images["path"]).tolist(), form=str)
    return TypicaError(
        f"The source has changed since the last run, or cannot be read ({names}): "
        "repeat `typica run`, which keeps your decisions, and then clean. Nothing was written."
    )
