"""What was stored in the third format opens whole and answers as it did."""

import pytest
from safetensors import safe_open

from handful import load
from tests.release.format_3 import FOLDER, stored_answers
from tests.release.using import assert_holds, read_json

PINNED = read_json(FOLDER / "pinned.json")


@pytest.mark.parametrize("name", PINNED)
def test_a_model_file_gives_the_answers_that_it_gave(name):
    with safe_open(FOLDER / f"{name}.handful", "numpy") as file:
        assert file.metadata()["version"] == "3"
    # Processors round a real encoder's arithmetic apart.
    assert_holds(stored_answers(name), PINNED[name], {"evidence": 1e-5, "stages": 1e-4}.get(name, 0.01))


def test_the_evidence_beside_the_examples_is_kept():
    model = load(FOLDER / "evidence.handful")._model
    assert (len(model.pipeline.head.others), len(model.reference), model.table.added.sum()) == (1, 30, 3)
    assert any(model.table.comparisons)
