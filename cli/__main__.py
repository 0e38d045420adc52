"""Lets `python -m typica.cli` run the command."""

from . import main

main(prog_name="typica")
