"""The command line. It parses flags, calls the library and prints."""

from labeldist.cli.app import main

__all__ = ["main"]
