"""From the example table to an inspection model."""

from dataclasses import replace

import numpy as np

from handful.errors import InputError
from handful.groups import Grouping
from handful.model.audit import audit_of
from handful.model.copies import merge_copies
from handful.model.groups import grouping_of
from handful.model.inspection.fitting import fit_inspection
from handful.model.inspection.kept import trimmed
from handful.model.inspection.model import InspectionModel
from handful.model.inspection.setup import InspectionSetup
from handful.model.provenance import Provenance
from handful.model.setup import Setup
from handful.model.table import ExampleTable, objects


def inspection_model(table: ExampleTable, setup: Setup, inspection: InspectionSetup) -> InspectionModel:
    table = replace(table, patches=objects(trimmed(table.patches.tolist(), table.embeddings.shape[1])))
    examples = table[~table.excluded]
    good = examples.readable & inspection.is_good(examples.labels)
    if not good.any():
        raise InputError(
            f"There is no readable example of {' or '.join(inspection.good)}: inspection needs good parts."
        )
    grouping = _without_a_whole_line(grouping_of(examples, setup.options.groups), good, examples.groups != "")
    merged = merge_copies(examples, grouping.group, {}, near=False)  # a scratched part is almost a copy of a good one
    kept = dict(zip(merged.row.tolist(), examples.patches, strict=True))
    fit = fit_inspection(
        merged.examples, [kept[row] for row in range(len(merged.examples))], inspection.is_good(merged.classes)
    )
    spot = np.where(examples.readable[:, None], fit.spots[merged.row], np.nan)
    return InspectionModel.of(
        fit.held_out,
        table=table,
        setup=setup,
        classes=merged.classes,
        audit=replace(audit_of(examples, merged, fit.audit, setup.reading), spot=spot),
        scorer=fit.scorer,
        provenance=Provenance.of(merged.examples, grouping),
    )


def _without_a_whole_line(grouping: Grouping, good: np.ndarray, stated: np.ndarray) -> Grouping:
    """Parts on a line look alike and come in quick succession: a found group of most good examples is taken apart."""
    numbers, sizes = np.unique(grouping.group[good], return_counts=True)
    members = (grouping.group == numbers[sizes.argmax()]) & ~stated
    if (members & good).sum() <= max(good.sum() / 2, 1):
        return grouping
    group = np.where(members, grouping.group.max() + 1 + np.arange(len(good)), grouping.group)
    doubt = "most good examples could be shots of one part, and were taken for different parts"
    return replace(grouping, group=group, doubt=doubt)
