"""The report of `fit` and `audit`."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np

from handful.images.thumbnails import thumbnail_address
from handful.metrics.likeness import resembling
from handful.metrics.suspects import needing_attention
from handful.model.audit import TRUSTED
from handful.model.model import Model
from handful.report.findings import reason
from handful.report.page import BESIDE, MOST_CASES, Case, Gallery, Picture, Section, write_page
from handful.report.summary import provenance_lines
from handful.report.words import counted

MOST_IN_CLASSES = 1_200  # thumbnails, shared among the classes
MOST_GALLERIES, MOST_IN_GALLERY = 60, 12  # of groups, and of clusters of unlabelled images


def write_audit_page(target: Path, title: str, model: Model, summary: list[str], notes: list[str]) -> None:
    sections = [*model.task.example_sections(model), Section("Provenance", provenance_lines(model))]
    write_page(target, title, summary, notes, sections)


def example_sections(model: Model) -> list[Section]:
    page = _AuditPage(model)
    return [page.suspects(), page.groups(), page.clusters(), page.classes(), page.left_out()]


class _AuditPage:
    def __init__(self, model: Model) -> None:
        self.model, self.audit = model, model.audit
        self.attention = needing_attention(model)
        self.flagged = set(self.attention.tolist())
        self.address = cache(partial(thumbnail_address, reading=model.featurizer.reading))

    def picture(self, row: int, captioned: bool = True) -> Picture:
        caption = str(self.audit.label[row]) if captioned else ""
        return Picture(self.address(self.model.examples.paths[row]), self.audit.path[row], caption, row in self.flagged)

    def pictures(self, rows: Iterable[int], captioned: bool = True) -> list[Picture]:
        return [self.picture(row, captioned) for row in rows]

    def suspects(self) -> Section:
        cases = [self.case(row) for row in self.attention[:MOST_CASES]]
        return Section(
            "Examples to look at", [] if cases else ["None."], cases=cases, omitted=len(self.attention) - len(cases)
        )

    def case(self, row: int) -> Case:
        model, audit = self.model, self.audit
        why = reason(model, row) + (f" (suspicion {audit.suspicion[row]:.2f})" if audit.suspect[row] else "")
        if not model.examples.readable[row]:
            return Case(self.picture(row), audit.verdict[row], why)
        others = np.isin(audit.verdict, TRUSTED) & (audit.group != audit.group[row])
        vector, classmates = model.examples.embeddings[row], audit.label == audit.label[row]
        beside: list[Gallery] = [
            (f"Nearest in {audit.label[row]}", self.pictures(resembling(model, vector, others & classmates, BESIDE))),
            ("Nearest in other classes", self.pictures(resembling(model, vector, others & ~classmates, BESIDE))),
        ]
        if audit.copy_of[row] >= 0:
            beside[1] = ("Its copy", self.pictures([audit.copy_of[row]]))
        return Case(self.picture(row), audit.verdict[row], why, model.task.example_galleries(model, row) + beside)

    def groups(self) -> Section:
        """The largest first, since those are where a wrong grouping matters."""
        sizes = np.bincount(self.audit.group[self.model.examples.readable])
        several = [group for group in np.argsort(-sizes, kind="stable") if sizes[group] > 1]
        galleries = []
        for group in several[:MOST_GALLERIES]:
            rows = np.flatnonzero(self.audit.group == group)[:MOST_IN_GALLERY]
            galleries.append((f"Group {group + 1} ({counted(sizes[group], 'photo')})", self.pictures(rows)))
        lines = ["Each row is taken to show one object. If that is wrong, say what the groups are with --groups."]
        return Section("Groups", lines if several else [], galleries=galleries, omitted=len(several) - len(galleries))

    def clusters(self) -> Section:
        galleries = []
        for number, cluster in enumerate(self.model.unknown_clusters[:MOST_GALLERIES], 1):
            pictures = [Picture(self.address(path), str(path), "") for path in cluster[:MOST_IN_GALLERY]]
            galleries.append((f"Cluster {number} ({counted(len(cluster), 'image')})", pictures))
        return Section("Unlabelled images that match no class", galleries=galleries)

    def classes(self) -> Section:
        order, galleries = np.argsort(-self.audit.suspicion, kind="stable"), []
        for label in self.model.classes.tolist():
            members = order[(self.audit.label[order] == label) & self.model.examples.readable[order]]
            shown = members[: max(MOST_IN_CLASSES // len(self.model.classes), 1)]
            part = f", the {len(shown)} most doubtful shown" if len(shown) < len(members) else ""
            galleries.append((f"{label} ({counted(len(members), 'example')}{part})", self.pictures(shown, False)))
        return Section("Classes", galleries=galleries)

    def left_out(self) -> Section:
        table = self.model.table[~self.model.table.usable]
        causes = [
            "excluded in review" if excluded else error
            for excluded, error in zip(table.excluded, table.errors, strict=True)
        ]
        return Section(
            "Files left out", table=[("File", "Label", "Why"), *zip(table.names, table.labels, causes, strict=True)]
        )
