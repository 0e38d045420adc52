"""What the review app does to a store: it follows the commits, records decisions, and runs jobs."""

import gc
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from ..errors import TypicaError
from ..storage.decisions.collection import Choice
from ..storage.decisions.record import ClassDecision
from ..storage.store.root import Store
from . import classes, history, images, queues, views
from .scene import CARD_COLUMNS, Scene, scene_name

_LONGEST_LABEL = 255
_COLUMNS = (*CARD_COLUMNS, "pack", "row", "class_index", "semantic_value", "distance", "suspicion")
_COLUMNS += ("keep", "digest")
_AHEAD = (
    images.recognised,
    lambda scene: scene.collection.read_ahead(),
    classes.rising_typicality,
    queues.copy_groups,
    images.map_places,
    history.comparison,
)


class StalePageError(TypicaError):
    """A page numbers its images by another commit than the server does."""


class Job:
    """A typica command that runs as a child process, so that the server needs no Prefect or Dask.

    Parameters
    ----------
    *arguments : str
        What follows `typica` on the command line.
    """

    def __init__(self, *arguments: str) -> None:
        self._command = [sys.executable, "-P", "-m", "typica.cli", *arguments]
        self._process: subprocess.Popen[str] | None = None
        self._state: dict[str, Any] = {"running": False, "error": ""}
        self._lock = threading.Lock()

    def state(self) -> dict[str, Any]:
        """Whether it is `running`, and the `error` with which it last failed."""
        return self._state

    def start(self) -> None:
        """Start the command, unless it is running."""
        with self._lock:
            if not self._state["running"]:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    errors="replace",
                )
                self._state = {"running": True, "error": ""}
                threading.Thread(target=self._wait, args=[self._process], daemon=True).start()

    def stop(self) -> None:
        """End the command if it is running. A run that is cut short loses nothing."""
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _wait(self, process: "subprocess.Popen[str]") -> None:
        log, error = process.communicate()[1], ""
        if process.returncode:
            said = log.rpartition("\nError: ")[2].removeprefix("Error: ").strip()[-2000:]
            error = said or f"The command ended with the status {process.returncode}."
        self._state = {"running": False, "error": error}


class Reviewing:
    """A store under review. Any thread may call any method.

    Parameters
    ----------
    store : str
        The path or URL of a store that a run has finished.
    source : str, optional
        Where the images are now, if not where the run found them.

    Attributes
    ----------
    scene : Scene
        The commit that the pages show. Only `follow` moves on to a later one.
    jobs : dict of str to Job
    """

    def __init__(self, store: str, source: str | None = None) -> None:
        opened = Store.open(store)
        self._source, self._following = source, threading.Lock()
        self._warming: threading.Thread | None = None
        self._closed = False
        self.scene = Scene(opened, opened.latest(), source)
        self.jobs = {
            "update": Job("update", opened.url, "--json"),
            "prepare": Job("search", opened.url, "--prepare", "--json"),
        }

    def warm(self) -> None:
        """Read in the background what the views will need, so that none has to wait for it."""
        self._warming = threading.Thread(target=self._warm, args=[self.scene], daemon=True)
        self._warming.start()

    def close(self) -> None:
        """End any job, and stop reading in the background."""
        self._closed = True
        for job in self.jobs.values():
            job.stop()
        if self._warming:
            self._warming.join()

    def _warm(self, scene: Scene) -> None:
        gc.collect()  # An earlier scene refers to itself, and holds as much memory as this one.
        for step in (*(partial(Scene.column, name=name) for name in _COLUMNS), *_AHEAD):
            # The view that needs what is damaged will meet the same error, and show it.
            with suppress(TypicaError):
                if scene is self.scene and not self._closed:
                    step(scene)

    def follow(self) -> dict[str, Any]:
        """Take in new commits and decisions. Return the `scene`, its `batches` and the `jobs`."""
        jobs = {name: job.state() for name, job in self.jobs.items()}
        with self._following:
            store = Store.open(self.scene.store.url)
            if scene_name(commit := store.latest()) != self.scene.name:
                self.scene = Scene(store, commit, self._source)
                self.warm()
        with (scene := self.scene).lock:
            scene.collection.refresh()
            return {"scene": scene.name, "batches": len(scene.collection.batches), "jobs": jobs}

    def scene_called(self, name: str) -> Scene:
        """The scene, or else a StalePageError if a page knows it by another name."""
        if name != (scene := self.scene).name:
            raise StalePageError("The results were updated after this page was drawn.")
        return scene

    def answer(self, name: str, view: str, sent: dict[str, Any]) -> str:
        """Answer one of `views.VIEWS` in JSON, for a page that shows the scene called `name`."""
        scene = self.scene if view == "about" else self.scene_called(name)
        with scene.lock:
            return views.with_cards(scene, views.VIEWS[view](scene, **sent))

    def decide(self, name: str, sent: dict[str, Any]) -> str:
        """Record a page's decisions as one batch.

        Parameters
        ----------
        name : str
            The scene that the page shows.
        sent : dict
            Either the name of a batch to `revert`, or `images` and `classes`, which are lists of
            the fields of `Choice` and of `ClassDecision`. The answer has the cards of `shown`.

        Returns
        -------
        str
            JSON with the new `batch`, the `progress`, and the cards.
        """
        scene = self.scene_called(name)
        chosen = [Choice(at, *_texts(rest)) for at, *rest in sent.get("images", ())]
        whole = [ClassDecision(*_texts(fields)[:4]) for fields in sent.get("classes", ())]
        with scene.lock:
            scene.checked([choice.position for choice in chosen])
            shown = images.some_cards(scene, sent.get("shown", []))
            if "revert" in sent:
                batch = scene.collection.revert(sent["revert"])
            elif chosen or whole:
                batch = scene.collection.decide(chosen, whole)
            else:
                raise TypicaError("There is nothing to decide: choose an image or a class.")
            answer = {"batch": batch, "progress": views.progress(scene), "shown": shown}
            return views.with_cards(scene, answer)

    def thumbnail(self, name: str, position: int) -> bytes:
        """An image's small JPEG, which is empty if there is none."""
        scene = self.scene_called(name)
        at = scene.checked([position])
        if not scene.originals.checked:
            return scene.originals.thumbnails(at)[0]
        return scene.store.packs.thumbnails(scene.read("pack", at), scene.read("row", at))[0]


def _texts(fields: list[Any]) -> list[Any]:
    """The record keeps whatever it is given for ever, so only short text may enter it."""
    for text in fields:
        if not isinstance(text, str) or len(text) > _LONGEST_LABEL:
            raise TypicaError(f"A name must be text of at most {_LONGEST_LABEL} characters.")
    return fields
