"""Commands."""

import click


@click.command()
def clean() -> None:
    """Not available yet."""
    raise click.ClickException("This command is not available yet.")
