"""Finds which images are shots of one thing, from their capture times and their looks."""

from handful.groups.finding import Grouping, find_groups
from handful.groups.mates import find_mates
from handful.groups.signatures import SIGNATURE_BYTES, SIGNATURE_VERSION, signature_of

__all__ = ["SIGNATURE_BYTES", "SIGNATURE_VERSION", "Grouping", "find_groups", "find_mates", "signature_of"]
