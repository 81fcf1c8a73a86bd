"""Finds which images are shots of one object, from their capture times and their appearance."""

from handful.groups.grouping import Grouping, find_groups
from handful.groups.leaks import find_leaks
from handful.groups.signatures import SIGNATURE_BYTES, SIGNATURE_VERSION, signature_of

__all__ = ["SIGNATURE_BYTES", "SIGNATURE_VERSION", "Grouping", "find_groups", "find_leaks", "signature_of"]
