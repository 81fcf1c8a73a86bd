"""Folders, archives and other tools' tables to rows of path, label and group."""

from handful.sources.descriptions import read_descriptions
from handful.sources.examples import find_examples, sources_in
from handful.sources.headers import column_for
from handful.sources.inputs import find_inputs, find_of_one_class, stands_for_images
from handful.sources.left_out import LeftOut, listing
from handful.sources.options import SourceOptions
from handful.sources.scratch import as_given
from handful.sources.source import MAX_CLASSES, MAX_EXAMPLES, Source, one_spelling
from handful.sources.text_tables import spreadsheet_text
from handful.sources.walking import find_images

__all__ = [
    "MAX_CLASSES",
    "MAX_EXAMPLES",
    "LeftOut",
    "Source",
    "SourceOptions",
    "as_given",
    "column_for",
    "find_examples",
    "find_images",
    "find_inputs",
    "find_of_one_class",
    "listing",
    "one_spelling",
    "read_descriptions",
    "sources_in",
    "spreadsheet_text",
    "stands_for_images",
]
