"""The command line. Heavy imports wait until a command needs them."""

from driftgate_bot.cli.app import main

__all__ = ["main"]
