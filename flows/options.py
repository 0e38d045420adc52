"""The options of `run`, `update`, `search --prepare`, `zeroshot fit` and `zeroshot evaluate`.

A field here is at once an option of the command, a parameter of the function in `typica.api`, a
box in the flow's form and, if it is `remembered`, a setting that the store keeps.
"""

from dataclasses import KW_ONLY

from ..methods.zeroshot import Codebook, Method
from ..vision.models.families import model_choices
from ..vision.models.identity import Device, Precision, View
from .parameters import (
    Location,
    Options,
    location,
    option,
    optional_location,
    several,
    store_location,
)

_SCHEDULER = "The address of a Dask scheduler. Without one, a local cluster is started."
_WORKERS = "Processes in the local cluster, of one core each. The default uses every core."


def _head(given: Location | None) -> str | None:
    return str(given) if given in ("auto", "fitted") else optional_location(given)


def _file_or_stdin(given: Location | None) -> str | None:
    return "-" if given == "-" else optional_location(given)


class RunOptions(Options):
    """What a run reads, where it keeps the results, and how it works."""

    source: str = option(
        "The collection: a folder, archive or .npz file, as a path or URL.", converter=location
    )
    store: str = option(
        "Where results are kept, as a path or URL.", converter=store_location, metavar="URL"
    )
    _: KW_ONLY
    model: str | None = option(
        f"The model: {model_choices()}. The default is the store's own, or else DINOv2-small.",
        default=None,
        metavar="NAME",
    )
    weights: str | None = option(
        "A file of your own weights for the model.",
        default=None,
        converter=optional_location,
        metavar="FILE",
    )
    precision: Precision | None = option(
        "auto is the fastest faithful engine, and float32 is the exact reference.", default=None
    )
    view: View | None = option(
        "Whether the network sees the whole image or a centre crop. In a new store the default "
        "model sees the whole image, and any other model what its weights were published for.",
        default=None,
    )
    size: int | None = option(
        "The long side of the network's input, in pixels. The default model has 224.",
        default=None,
        minimum=28,
        maximum=1024,
        metavar="PX",
    )
    head: str | None = option(
        "auto, fitted, or a file that lists the classes of the network's own head, one a line.",
        default=None,
        converter=_head,
        metavar="auto|fitted|FILE",
        remembered=True,
    )
    split: str | None = option(
        "The one split to read, or the name for a source that has no splits.",
        default=None,
        metavar="NAME",
    )
    labels: str | None = option(
        "A table of paths and labels, or ImageNet's devkit.",
        default=None,
        converter=optional_location,
        metavar="FILE",
        remembered=True,
    )
    hierarchy: str | None = option(
        "A table of classes and groups, from which a zero-shot model is fitted too.",
        default=None,
        converter=optional_location,
        metavar="FILE",
        remembered=True,
    )
    images: str | None = option(
        "For a source of features: the folder or archive of its images, for the pages to show.",
        default=None,
        converter=optional_location,
        metavar="FOLDER",
        remembered=True,
    )
    device: Device = option(
        "Where the network runs. auto uses GPU workers if there are any.", default="auto"
    )
    scheduler: str | None = option(_SCHEDULER, default=None, metavar="ADDRESS")
    workers: int | None = option(_WORKERS, default=None, minimum=1)
    verify: bool = option(
        "Read every chunk of the store, and rebuild what is damaged.", default=False
    )
    allow_removals: bool = option(
        "Go on even if over half of a split's images are gone.", default=False
    )
    clear: list[str] | None = option(
        "Remembered options to set back to their defaults, such as labels.",
        default=None,
        converter=several,
        metavar="OPTION",
        once=True,
    )
    drop_split: list[str] | None = option(
        "Splits from other sources to remove from the store.",
        default=None,
        converter=several,
        metavar="NAME",
        once=True,
    )


class UpdateOptions(Options):
    """Which store is to take in its decisions, and where the work is done."""

    store: str = option(
        "A store that a run has finished, as a path or URL.", converter=store_location
    )
    _: KW_ONLY
    scheduler: str | None = option(_SCHEDULER, default=None, metavar="ADDRESS")
    workers: int | None = option(_WORKERS, default=None, minimum=1)


class PrepareOptions(Options):
    """How a store is prepared for search, and where the work is done."""

    store: str = option(
        "A store that a run has finished, as a path or URL.", converter=store_location
    )
    _: KW_ONLY
    sample: int | None = option(
        "How many images the text model sees. The default is 4,096, or 8,192 of over 100,000.",
        default=None,
        minimum=1,
        maximum=16_384,
        metavar="N",
    )
    source: str | None = option(
        "Where the images are now, if not where the last run found them.",
        default=None,
        converter=optional_location,
        metavar="URL",
    )
    device: Device = option(
        "Where the text model sees the images. auto uses GPU workers if there are any.",
        default="auto",
    )
    scheduler: str | None = option(_SCHEDULER, default=None, metavar="ADDRESS")
    workers: int | None = option(_WORKERS, default=None, minimum=1)


class ZeroShotOptions(Options):
    """What fitting and evaluating a zero-shot model have in common."""

    store: str = option(
        "A store that a run has finished, as a path or URL.", converter=store_location
    )
    hierarchy: str | None = option(
        "A table of classes and groups, or WordNet's edges. The default is the stored one.",
        default=None,
        converter=optional_location,
        metavar="FILE",
    )
    _: KW_ONLY
    method: Method | None = option(
        "names knows classes by name, and is the default without a hierarchy. prototypes is the "
        "default with one. topics is the best topic model, and paper is the published algorithm.",
        default=None,
        remembered=True,
    )
    codebook: Codebook | None = option(
        "The labels that the forest's trees split on. The default is cofi.",
        default=None,
        remembered=True,
    )
    unlabelled: str | None = option(
        "A split whose images, but never labels, show what the unseen classes look like.",
        default=None,
        metavar="SPLIT",
        remembered=True,
    )
    trees: int | None = option(
        "Trees in the forest. The default is 10 for paper and 100 for topics.",
        default=None,
        remembered=True,
    )
    leaves: int | None = option(
        "Leaves of each tree. The default is 100 for paper and 128 for topics.",
        default=None,
        remembered=True,
    )
    topics: int | None = option(
        "Topics of pLSA. The default is 10 for paper, and one for each seen class for topics.",
        default=None,
        remembered=True,
    )
    iterations: int | None = option(
        "The most iterations of EM. The default is 100 for paper and 5 for topics.",
        default=None,
        remembered=True,
    )
    scheduler: str | None = option(_SCHEDULER, default=None, metavar="ADDRESS")


class FitOptions(ZeroShotOptions):
    """The settings of a zero-shot model. Each that is left out stays as the store has it."""

    _: KW_ONLY
    unseen: list[str] | None = option(
        "Classes to treat as unseen, even if they have training images. A colon and a short "
        "description may follow a name.",
        default=None,
        converter=several,
        metavar="CLASS",
        remembered=True,
    )
    unseen_list: str | None = option(
        "A file of more unseen classes, one a line, each with or without a description.",
        default=None,
        converter=_file_or_stdin,
        metavar="FILE",
    )
    seed: int | None = option(
        "Seeds the forest, pLSA and calibration. The default is 0.", default=None, remembered=True
    )
    clear: list[str] | None = option(
        "Remembered options to set back to their defaults, such as unseen.",
        default=None,
        converter=several,
        metavar="OPTION",
    )


class EvaluationOptions(ZeroShotOptions):
    """What to measure. A setting of the model that is given applies to the refits only."""

    _: KW_ONLY
    split: str | None = option(
        "The labelled split to test on. The default is test, or another, or a fifth of train.",
        default=None,
        metavar="NAME",
    )
    held_out: list[int] | None = option(
        "Refit without this many classes of each group, once for each number. The default "
        "measures the stored model, unless seeds or a setting of the model is given: then it is 1.",
        default=None,
        converter=several,
        short="-q",
    )
    seeds: int | None = option(
        "How many random choices of held-out classes to average over. The default is 5.",
        default=None,
    )
    first_seed: int = option("The seed of the first choice.", default=0)
    pictures: str | None = option(
        "A folder in which to draw the first trial's confusion.png and topics.png.",
        default=None,
        converter=optional_location,
        metavar="FOLDER",
        short="-o",
    )
