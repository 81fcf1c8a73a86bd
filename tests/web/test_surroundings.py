"""What a fit learned of backgrounds and sites holds through a review and its export."""

from handful import load
from tests.metrics.test_sites import EXPECTED, accuracies, write
from tests.model.test_backgrounds import SWAPPED, TRUTH, write_scenes


def test_a_reviewed_model_has_learned_against_backgrounds(review, tmp_path):
    server = review(write_scenes(tmp_path / "set", lambda kind, seed: kind), output=tmp_path / "reviewed")
    server.act("exclude", "ant/0.png")
    server.settle()
    model = load(tmp_path / "reviewed")
    assert len(model.audit_) == 29
    assert model.score(SWAPPED, TRUTH) > 0.9


def test_an_export_states_each_examples_site(run, tiny_encoder, tmp_path):
    write(tmp_path / "set")
    flags = "--encoder", tiny_encoder, "--sites", "folder", "--class-level", "1"
    run("review", tmp_path / "set", *flags, "--export", tmp_path / "exported")
    run("fit", tmp_path / "exported", "-o", tmp_path / "again")
    assert accuracies(load(tmp_path / "again")) == EXPECTED
