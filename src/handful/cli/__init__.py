"""The `handful` command. One file a command: parse, call, print. Heavy imports happen inside the commands."""

from handful.cli.app import main

__all__ = ["main"]
