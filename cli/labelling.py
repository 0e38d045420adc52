"""Commands."""

import click


@click.command()
def label() -> None:
    """Not available yet."""
    raise click.ClickException("This command is not available yet.")


@click.command()
def select() -> None:
    """Not available yet."""
    raise click.ClickException("This command is not available yet.")
