"""Recognise the tables that Roboflow, Label Studio, Timelapse and Handful write, and hold each one's own rules."""

import re
from dataclasses import dataclass

from handful.sources.source import header_key


@dataclass(frozen=True)
class Export:
    """The rules of one tool's tables. The defaults are those of a table from anywhere.

    Attributes:
        may_lack_label: Whether it also lists images that nobody has labelled yet.
        is_exact: Whether spaces around a label belong to it.
        own_columns: The keys of the headers that the tool adds, none of which holds classes.
        all_columns_are_classes: Whether each column but the first stands for a class, whatever it is called.
    """

    name: str = ""
    may_lack_label: bool = False
    is_exact: bool = False
    own_columns: str = ""
    all_columns_are_classes: bool = False

    def owns(self, header: str) -> bool:
        return bool(self.own_columns and re.fullmatch(self.own_columns, header_key(header)))


ROBOFLOW = Export("Roboflow", may_lack_label=True, all_columns_are_classes=True)
LABEL_STUDIO = Export("Label Studio", may_lack_label=True, own_columns="(old|orig|prev|pred|imported).*|.*(old|orig)")
TIMELAPSE = Export(
    "Timelapse", may_lack_label=True, own_columns="episode.*|dark|imagequality|utcoffset|count|highlight|favou?rite"
)

_BY_HEADERS = (
    ({"annotationid"}, LABEL_STUDIO),
    ({"file", "relativepath"}, TIMELAPSE),
    ({"file", "deleteflag"}, TIMELAPSE),
    ({"filename", "unlabeled"}, Export("Roboflow", may_lack_label=True)),
    ({"reason", "closest"}, Export("handful suggest", may_lack_label=True)),
    ({"verdict", "suspicion"}, Export("handful audit", is_exact=True)),
    ({"labelledby"}, Export("handful review", is_exact=True)),
)


def export_of(file_name: str, headers: list[str]) -> Export:
    """The rules for a table, by its name and its headers."""
    keys = [header_key(header) for header in headers]
    if file_name.lower() == "_classes.csv" and keys[:1] == ["filename"]:
        return ROBOFLOW
    return next((export for marks, export in _BY_HEADERS if marks <= set(keys)), Export())


def episode_groups(episodes: list[str], folders: list[str]) -> list[str]:
    """Timelapse's episodes as groups. It writes `25:1|7` for the first of the 7 images of episode 25.

    The numbers may start afresh in each folder.
    """
    numbers = [re.sub(r":\s*\d+\s*[|/]\s*\d+$", "", cell).strip() for cell in episodes]
    return [number and f"{folder} episode {number}".strip() for number, folder in zip(numbers, folders, strict=True)]
