import json
import shutil
import signal
import sys
import threading
from pathlib import Path

import httpx
import pytest

from handful.errors import InputError
from handful.model.decisions import FILE_NAME, Decisions
from handful.review.actions import Action, perform
from tests.web.driving import PATIENCE, contents, png, running

KILLED_BY_THE_LIMIT = "import signal, handful.cli; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); handful.cli.main()"
RELEASED = Path(__file__).parents[1] / "release" / "stored" / "reviewed"


def entry(ledger, title):
    return next(row for row in range(len(ledger.snapshot.source)) if ledger.snapshot.title(row) == title)


def act(ledger, kind, title=None, label=None, **more):
    ids = [ledger.snapshot.images.ids[entry(ledger, title)]] if title else []
    return perform(Action(kind=kind, ids=ids, labels=[] if label is None else [label], **more), ledger)


def labels(ledger, *titles):
    table, rows = ledger.snapshot.table, [entry(ledger, title) for title in titles]
    return [None if table.excluded[row] else table.labels[row] for row in rows]


def test_each_of_several_identical_files_has_its_own_decision(ledger_of, patterns):
    for name in ("cat/twin.png", "ant/twin.png"):
        shutil.copy(patterns / "ant" / "0.png", patterns / name)
    ledger, twins = ledger_of(patterns), ("ant/0.png", "ant/twin.png", "cat/twin.png")
    act(ledger, "exclude", "cat/twin.png")
    assert labels(ledger, *twins) == ["ant", "ant", None]
    act(ledger, "exclude", "ant/0.png")
    assert labels(ledger, *twins) == [None, "ant", None]
    act(ledger, "label", "ant/0.png", "bee")
    assert labels(ledger_of(patterns), *twins) == ["bee", "ant", None]


def test_deleting_an_excluded_copy_does_not_exclude_its_original(ledger_of, patterns):
    copy = shutil.copy(patterns / "ant" / "0.png", patterns / "ant" / "twin.png")
    act(ledger_of(patterns), "exclude", "ant/twin.png")
    copy.unlink()
    assert labels(ledger_of(patterns), "ant/0.png") == ["ant"]


def test_a_released_decision_about_twins_is_split_only_when_one_of_them_is_decided(ledger_of, tmp_path):
    source = shutil.copytree(RELEASED, tmp_path / "source")
    ledger, twins = ledger_of(source), ("bee/twin.png", "cat/twin.png")
    assert labels(ledger, *twins, "IMG_7.png", "bee/junk.png") == ["cat", "cat", "élan", None]
    assert ledger.file.read_bytes() == (RELEASED / FILE_NAME).read_bytes()
    act(ledger, "clear", "cat/twin.png")
    reopened = ledger_of(source)
    assert [reopened.snapshot.table.confirmed[entry(reopened, name)] for name in twins] == [True, False]
    assert labels(reopened, *twins) == ["cat", "cat"]
    act(reopened, "undo")
    assert Decisions.read(ledger.file) == Decisions.read(RELEASED / FILE_NAME)


def test_a_decision_follows_a_renamed_file(ledger_of, patterns):
    act(ledger_of(patterns), "label", "ant/wrong.png", "bee")
    (patterns / "ant" / "wrong.png").rename(patterns / "ant" / "renamed.png")
    assert labels(ledger_of(patterns), "ant/renamed.png") == ["bee"]


def test_the_table_records_who_gave_each_label(ledger_of, patterns):
    ledger = ledger_of(patterns)
    proposed = [ledger.snapshot.images.ids[entry(ledger, name)] for name in ("ant/wrong.png", "ant/3.png")]
    act(ledger, "label", "ant/wrong.png", "bee", proposed=proposed[:1])
    act(ledger, "label", "ant/wrong.png", "bee")  # to confirm a proposal does not make it a test
    act(ledger, "label", "ant/3.png", "bee", proposed=proposed[1:], glance=True)
    act(ledger, "label", "ant/0.png", "ant")
    act(ledger, "label", "ant/1.png", "cat")
    table = ledger_of(patterns).snapshot.table[[entry(ledger, f"ant/{name}.png") for name in ("wrong", 3, 0, 1, 2)]]
    assert table.labelled_by.tolist() == ["model", "model", "source", "user", "source"]
    assert table.confirmed.tolist() == [True, False, True, True, False]


def test_a_typed_name_means_the_class_that_it_looks_like(ledger_of, patterns):
    (patterns / "cat").rename(patterns / "e\u0301crou")
    ledger = ledger_of(patterns)
    nut = "\u00e9crou"
    for typed, meant in [
        (" bee ", "bee"),
        ("\u00e9crou", nut),
        ("e\u0301crou", nut),
        (" Bee", "Bee"),
        ("../x", "../x"),
    ]:
        act(ledger, "label", "ant/0.png", typed)
        assert labels(ledger, "ant/0.png") == [meant]
    for typed in ("", "  ", "a\0", "a\nb", "x" * 201):
        with pytest.raises(InputError, match="Give the class a name"):
            act(ledger, "label", "ant/0.png", typed)


def test_the_last_example_stays(ledger_of, patterns):
    ledger = ledger_of(patterns)
    *others, last = ledger.snapshot.images.ids
    perform(Action(kind="exclude", ids=others), ledger)
    with pytest.raises(InputError, match="no readable example"):
        perform(Action(kind="exclude", ids=[last]), ledger)
    assert ledger_of(patterns).snapshot.table.usable.sum() == 1


def test_an_added_image_stays_in_the_hidden_folder_whatever_its_name(review, patterns, tmp_path):
    originals, server = contents(patterns), review(patterns, file=tmp_path / "elsewhere" / "mine.json")
    server.drop({"../../a.png/../b.\\x": png(5, 0)})
    server.act("label", list(server.images())[-1], label="../new")
    (key,) = server.ledger.snapshot.decisions.images
    written = {name for name in contents(tmp_path / "elsewhere") if not name.endswith(".lock")}
    assert written == {"mine.json", f".mine-images/{key[:24]}"}
    assert contents(patterns) == originals


def test_a_stored_copy_lasts_as_long_as_a_redo_needs_it(review, patterns):
    server = review(patterns)
    server.drop({"a.png": png(5, 0)})
    server.act("label", "a.png", label="dog")
    server.act("undo")
    server.restart()
    assert server.act("redo") == "Redone: Added a.png to dog"
    assert (server.images()["a.png"]["label"], "unreadable" in server.images()["a.png"]) == ("dog", False)
    server.act("undo")
    server.act("exclude", "ant/0.png")
    assert not list(patterns.glob(".*/*"))


def test_two_reviews_that_decide_at_once_keep_each_others_decisions(ledger_of, patterns):
    ledgers, start = {"ant": ledger_of(patterns), "bee": ledger_of(patterns)}, threading.Barrier(2)

    def exclude_seven(label):
        for number in range(7):
            start.wait(PATIENCE)
            act(ledgers[label], "exclude", f"{label}/{number}.png")

    threads = [threading.Thread(target=exclude_seven, args=[label]) for label in ledgers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    reopened = ledger_of(patterns)
    assert (reopened.snapshot.table.excluded.sum(), len(reopened.history.done)) == (14, 14)


def test_an_action_that_is_sent_twice_is_done_once_even_across_a_restart(ledger_of, patterns):
    ledger = ledger_of(patterns)
    act(ledger, "exclude", "ant/0.png")
    act(ledger, "exclude", "ant/1.png")
    act(ledger, "undo", request="a")
    act(ledger_of(patterns), "undo", request="a")
    assert labels(ledger_of(patterns), "ant/0.png", "ant/1.png") == [None, "ant"]


def test_a_damaged_history_costs_no_decision(ledger_of, patterns):
    ledger = ledger_of(patterns)
    act(ledger, "exclude", "ant/0.png")
    ledger.file.write_text(json.dumps(json.loads(ledger.file.read_text()) | {"history": {"done": [3]}}))
    reopened = ledger_of(patterns)
    assert (labels(reopened, "ant/0.png"), reopened.history.done) == ([None], ())


def test_a_decision_that_cannot_be_saved_is_not_taken(ledger_of, patterns, tmp_path):
    ledger = ledger_of(patterns, tmp_path / "blocked" / "mine.json")
    (tmp_path / "blocked").touch()
    with pytest.raises(InputError, match="Nothing was saved"):
        act(ledger, "exclude", "ant/0.png")
    assert (labels(ledger, "ant/0.png"), ledger.history.done) == (["ant"], ())


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")
def test_a_kill_in_the_middle_of_a_save_loses_no_earlier_decision(patterns, tiny_encoder, ledger_of):
    """The kernel kills the server when the file that it is writing reaches half the size of the last."""
    import resource

    with running("review", patterns, "--encoder", tiny_encoder, program=("-c", KILLED_BY_THE_LIMIT)) as server:
        with httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client:
            examples = client.get("/api/state").json()["images"]
            for example in examples[:5]:
                client.post("/api/actions", json={"kind": "exclude", "ids": [example["id"]]}).raise_for_status()
            half = (patterns / FILE_NAME).stat().st_size // 2
            resource.prlimit(server.pid, resource.RLIMIT_CORE, (0, 0))
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (half, half))
            with pytest.raises(httpx.TransportError):
                client.post("/api/actions", json={"kind": "exclude", "ids": [examples[5]["id"]]})
        assert server.wait(PATIENCE) == -signal.SIGXFSZ
    assert [file.stat().st_size for file in patterns.glob(".*.partial*")] == [half]
    assert labels(ledger_of(patterns), *(one["name"] for one in examples[:6])) == [None] * 5 + [examples[5]["label"]]
