"""Commands."""

import click


@click.command()
def review() -> None:
    """Not available yet."""
    raise click.ClickException("This command is not available yet.")
