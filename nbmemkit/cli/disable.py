"""Undo `nbmemkit enable`."""

from argparse import ArgumentParser, Namespace

from . import startup_file


def configure(parser: ArgumentParser) -> None:
    """It has no options."""


def main(arguments: Namespace) -> int:
    if startup_file.remove():
        print(
            "Kernels that start from now on will not be watched. In a running one, `%memwatch off` stops it."
        )
    else:
        print("nbmemkit was not enabled in this environment.")
    return 0
