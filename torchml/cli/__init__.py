"""The command line. Nothing heavy is imported until a command runs."""

from torchml.cli.commands import main

__all__ = ["main"]
