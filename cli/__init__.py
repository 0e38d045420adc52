"""The typica command: parse, call one function of `typica.api`, print."""

import atexit
import gc
import os
import sys
from typing import Any

import click

from .. import offline as offline
from ..errors import TypicaError
from ..streams import protect_results
from . import cleaning, decisions, labelling, pipeline, results, review, text, upkeep, zeroshot
from .output import printable, restart_in_utf8


class _Typica(click.Group):
    def main(self, args: Any = None, *more: Any, **kwargs: Any) -> Any:
        if args is None:  # The process is this command, and not a program that calls it.
            restart_in_utf8()
        protect_results()
        return super().main(args, *more, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added, and not by name."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TypicaError as error:
            raise click.ClickException(printable(str(error))) from error
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            if os.environ.get("TYPICA_DEBUG"):
                raise
            reason = printable(f"{type(error).__name__}: {error}")
            raise click.ClickException(f"{reason} (TYPICA_DEBUG=1 shows where.)") from error


@click.group(cls=_Typica, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="typica")
def main() -> None:
    """Prototypes, typicality, wrong labels and zero-shot recognition for image collections."""
    # Collecting while thousands of modules load, and again at exit, would cost over a second.
    gc.set_threshold(100_000)
    # Not with Triton, which torch may load: it would print what was left uncollected as leaks.
    atexit.register(lambda: "triton" in sys.modules or gc.freeze())


for command in (
    pipeline.demo,
    pipeline.check,
    pipeline.run,
    results.findings,
    review.review,
    decisions.decide,
    decisions.update,
    cleaning.clean,
    labelling.label,
    labelling.select,
    text.search,
    results.report,
    results.export,
    results.changes,
    results.duplicates,
    results.explain,
    results.compare,
    results.score,
    results.similar,
    zeroshot.zeroshot,
    pipeline.serve,
    upkeep.status,
    upkeep.prune,
):
    main.add_command(command)
