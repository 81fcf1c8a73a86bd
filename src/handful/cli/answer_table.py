"""What `handful predict` makes of its files' rows: further columns, frames, events, and other tools' formats."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from handful.cli.options import CAMTRAP_DP, Format, Per
from handful.cli.output import note, write_rows
from handful.errors import InputError
from handful.features.samples import Sample
from handful.files import is_stream, replacing
from handful.model import clips, events
from handful.model.model import Model
from handful.report import camera_traps
from handful.report.words import counted
from handful.sources import as_given, listing
from handful.sources.inputs import Carried
from handful.sources.source import header_key

Row = dict[str, Any]
MOST_WARNINGS = 20


class AnswerTable:
    """Takes one row a file, and gives what the user asked for.

    Attributes:
        carried: The other columns of the tables that are being read.
    """

    def __init__(self, model: Model, per: Per, gap: float | None, shown: Sequence[str]) -> None:
        self._model, self._per, self._shown = model, per, shown
        self._gap = events.checked_gap(gap)
        self.carried = Carried()
        self._renamed: dict[str, str] = {}
        self._events: Counter[str] = Counter()
        self._untimed: list[str] = []
        self._warnings = 0

    def columns(self, usual: Sequence[str], with_clips: bool) -> list[str]:
        """The `usual` ones, and then the further ones. A carried column whose name is taken gets a prefix."""
        columns = list(usual)
        if self._per is Per.EVENT:
            columns = [*self._model.task.event_columns(usual), *events.COLUMNS]
        columns += [name for name in self._shown if name in ("time", "camera")]
        columns += clips.COLUMNS if with_clips or self._per is Per.FRAME or "moment" in self._shown else ()
        columns = list(dict.fromkeys(columns))
        for header in self.carried.headers:
            name = header
            while header_key(name) in map(header_key, columns) or (name != header and name in self.carried.headers):
                name = f"given_{name}"
            self._renamed[header] = name
            columns.append(name)
        return columns

    def described(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows of the files that were found, in order, with their names as the user gave them."""
        is_timed = self._per is Per.EVENT or {"time", "camera"} & set(self._shown)
        for row in rows:
            cells = self.carried.next_cells()
            row = row | {"path": as_given(row["path"]), "file": row["path"], "cells": cells}
            if is_timed:
                row["taken"] = events.taken_of(Sample(row["file"]), cells)
            if row.get("warning") and self._warnings < MOST_WARNINGS:
                self._warnings += 1
                note(f"Note: {row['path']}: {row['warning']}.")
            yield row

    def reduced(self, rows: Iterable[Row], sort: Callable[[Any], Iterator[Row]]) -> Iterator[Row]:
        """A row for each file, frame or event. `sort` gets the files of each event, with the event's answer."""
        if self._per is not Per.EVENT:
            yield from chain.from_iterable(map(clips.frame_rows, rows)) if self._per is Per.FRAME else rows
            return
        for event in events.event_rows(self._model, rows, self._gap):
            files = (event | {"path": row["file"]} for row in event["members"] if row["status"] != "error")
            for uncopied in (row for row in sort(files) if row["status"] == "error"):
                note(f"Note: {as_given(uncopied['path'])} was not copied: {uncopied['error']}.")
            self._events[self._model.task.outcome(event)] += 1
            if event["start"] is None:
                self._untimed.append(event["path"])
            yield event

    def records(self, row: Row) -> list[Row]:
        """What is listed for a row of `reduced`."""
        task = self._model.task
        carried = {name: row["cells"].get(header) for header, name in self._renamed.items()}
        listed = []
        for record in task.event_records(self._model, row) if self._per is Per.EVENT else task.records(row):
            further = dict.fromkeys(clips.COLUMNS)
            if taken := row.get("taken"):
                later = 0 if self._per is Per.FILE else record.get("moment") or 0
                further |= {"time": taken.clock(later), "camera": taken.camera_name}
            listed.append(further | record | carried)
        return listed

    @staticmethod
    def check_utc_offset(offset: str | None, is_needed: bool) -> None:
        if is_needed:
            camera_traps.check_utc_offset(offset)
        elif offset:
            raise InputError("--utc-offset is for --format camtrap-dp: give that too, or leave it out.")

    def write_as(
        self, format: str, rows: Iterable[Row], paths: Sequence[Path], utc_offset: str | None, output: Path | None
    ) -> None:
        """In one of the formats of other camera-trap tools."""
        if format == CAMTRAP_DP:
            self._write_observations(rows, str(utc_offset), output)
        else:
            self._write_timelapse(rows, paths, output)

    def _write_observations(self, rows: Iterable[Row], utc_offset: str, output: Path | None) -> None:
        """Camtrap DP needs a time for each observation, so only an unreadable file may lack one."""
        found = list(rows)
        if untimed := [event["path"] for event in found if event["start"] is None and event["status"] != "error"]:
            raise InputError(
                f"Camtrap DP needs a time for every file, and there is none in {listing(untimed)}: give a table "
                "of the files with a column 'time', or leave those out."
            )
        if unreadable := [event["path"] for event in found if event["start"] is None]:
            note(f"Note: Left out files that cannot be read, and so have no time: {listing(unreadable)}.")
        self._untimed.clear()
        timed = (event for event in found if event["start"])
        observations = camera_traps.observations(self._model, timed, utc_offset)
        write_rows(camera_traps.OBSERVATION_COLUMNS, observations, Format.CSV, output)

    def _write_timelapse(self, rows: Iterable[Row], paths: Sequence[Path], output: Path | None) -> None:
        """Files are named from the deepest folder that holds all the given paths."""
        root = Path(os.path.commonpath([(path if path.is_dir() else path.parent).absolute() for path in paths]))
        if output is None:
            camera_traps.write_timelapse(sys.stdout, self._model, rows, root)
            return
        with replacing(output) as partial, partial.open("a" if is_stream(output) else "w", encoding="utf-8") as file:
            camera_traps.write_timelapse(file, self._model, rows, root)

    def tell_events(self) -> None:
        if not self._events:
            return
        outcomes = self._model.task.outcomes.items()
        tally = ", ".join(f"{self._events[outcome]:,} {said}" for outcome, said in outcomes)
        if self._untimed:
            note(f"Note: Files without a time are an event each: {listing(self._untimed)}.")
        note(f"{counted(self._events.total(), 'event')}: {tally}.")
