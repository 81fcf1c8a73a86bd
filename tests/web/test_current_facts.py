"""The page holds positions still, and never facts: no ordinary step files an image wrongly or loses sight of one."""

import io
import re
import threading

import pytest
from playwright.sync_api import expect

from handful.model.model_file import load_model
from handful.review import refitting, sorting
from tests import making
from tests.web.driving import (
    PATIENCE,
    badge,
    drop,
    go_to,
    kinds,
    new_class,
    png,
    running,
    said,
    section,
    settle,
    shows,
    tile,
    view,
    visit,
    write_files,
)


@pytest.fixture
def gate_before(monkeypatch, cleanup):
    """A function that makes a function of the server wait whenever the event that it returns is cleared."""

    def gated(owner, name):
        is_open, work = threading.Event(), getattr(owner, name)
        is_open.set()
        monkeypatch.setattr(owner, name, lambda *given: is_open.wait(PATIENCE) and work(*given))
        return is_open

    return gated


def labelled_by(server, name):
    snapshot = server.ledger.snapshot
    return next(by for row, by in enumerate(snapshot.table.labelled_by) if snapshot.title(row) == name)


@pytest.mark.parametrize("how", ["Select all", "a range"])
def test_a_decision_for_many_does_not_bring_back_excluded_images(how, page, review, patterns):
    server = review(patterns)
    visit(page, server, "#examples?class=cat")
    server.act("exclude", "cat/1.png", "cat/2.png")
    expect(badge(page, "cat/2.png")).to_have_text("excluded")
    if how == "Select all":
        page.get_by_role("button", name="Select all").click()
    else:
        tile(page, "cat/0.png").focus()
        page.keyboard.press("Shift+End")
    words = page.locator(".keep span").text_content()
    page.keyboard.press("k")
    expect(page.locator("#message")).to_contain_text("Kept")
    assert server.decided() == {f"cat/{n}.png": None if n in (1, 2) else "cat" for n in range(8)}
    assert words.strip() == "Keep 6"


def test_each_row_of_a_file_that_a_table_lists_twice_has_its_own_decision(page, review, patterns):
    rows = [f"{path.parent.name}/{path.name},{path.parent.name}" for path in sorted(patterns.glob("*/*"))]
    (patterns / "labels.csv").write_text("\n".join(["path,label", *rows, "ant/0.png,cat"]))
    server = review(patterns / "labels.csv")
    for key, outcome in [("x", [("ant", False), ("cat", True)]), ("k", [("ant", False), ("cat", False)])]:
        visit(page, server, "#examples?class=cat")
        tile(page, "ant/0.png").focus()
        page.keyboard.press(key)
        expect(page.locator("#message")).to_contain_text("ant/0.png")
        server.restart()
        table = server.ledger.snapshot.table
        table = table[table.names == "ant/0.png"]
        assert sorted(zip(table.labels.tolist(), table.excluded.tolist(), strict=True)) == outcome
        server.act("undo")
        page.goto("about:blank")


def test_once_one_of_two_conflicting_twins_is_excluded_the_other_is_not_blamed(page, review, patterns, gate_before):
    for name in ("bee/twin.png", "cat/twin.png"):
        making.pattern(9, 0).save(patterns / name)
    gate, server = gate_before(refitting, "audit_edited_table"), review(patterns)
    visit(page, server, "#examples?q=twin")
    view(page, "bee/twin.png")
    expect(page.locator("#reason")).to_contain_text("which is labelled cat")
    gate.clear()
    try:
        page.keyboard.press("x")
        shows(page, "cat/twin.png")
        said(page, "Excluded bee/twin.png")
        expect(page.locator("#reason")).to_have_text("It is being checked.")
    finally:
        gate.set()
    expect(page.locator("#reason")).to_have_text(re.compile("^(?!.*(is labelled|being checked))"))


def test_part_of_a_name_chooses_its_class_and_a_new_class_takes_a_second_step(page, review, patterns):
    (patterns / "bee").rename(patterns / "Yellow_headed_Blackbird")
    (patterns / "cat").rename(patterns / "bolt m10")
    server = review(patterns)
    visit(page, server)
    view(page, "ant/0.png")
    page.keyboard.type("ryellow headed\n")
    said(page, "Moved ant/0.png to Yellow_headed_Blackbird")
    for name, typed in [("ant/1.png", "yelow"), ("ant/2.png", "bolt m1")]:
        shows(page, name)
        page.keyboard.type(f"r{typed}\n")
        expect(page.locator("#class-hint")).to_contain_text("Press Enter to make this new class")
        page.keyboard.press("Enter")
        said(page, f"Moved {name} to {typed}")
    shows(page, "ant/3.png")
    page.keyboard.type("rbolt\n")  # two classes match, so this only marks the first
    expect(page.locator("[role=option][aria-selected=true] bdi")).to_have_text("bolt m1")
    assert len(server.decided()) == 3


def test_add_all_takes_only_images_that_the_model_still_gives_to_that_class(page, review, patterns, gate_before):
    gate, server = gate_before(sorting, "sort_waiting"), review(patterns)
    server.drop(
        {f"plain-{n}.png": near_bee(n, n) for n in range(2)} | {f"odd-{n}.png": near_bee(61, n) for n in range(3)}
    )
    server.act("rate", rate=0.0)
    visit(page, server, "#new")
    expect(page.locator(".heading h2")).to_have_text(["bee"])
    add_all = section(page, "bee").get_by_role("button", name="Add all")
    gate.clear()
    try:
        tile(page, "odd-0.png").focus()
        page.keyboard.press("r")
        new_class(page, "moth")
        said(page, "Added odd-0.png to moth")
        waiting = add_all.is_disabled(), page.locator(".badge.outdated").count()
    finally:
        gate.set()
    settle(page)
    assert server.images()["odd-1.png"]["answer"]["closest"] == "moth"
    add_all.click()
    expect(page.locator("#message")).to_contain_text("to bee")
    assert server.decided() == {"odd-0.png": "moth", "plain-0.png": "bee", "plain-1.png": "bee"}
    assert waiting == (True, 4)
    expect(badge(page, "odd-1.png")).to_contain_text("moth")
    expect(page.locator(".tile.changed")).to_have_count(2)


def near_bee(example, variant):
    """An image that differs in one pixel from a pattern of a bee."""
    picture, content = making.pattern(1, example), io.BytesIO()
    picture.putpixel((variant, 0), (0, 0, 0))
    picture.save(content, "PNG")
    return content.getvalue()


def test_the_server_refuses_what_was_based_on_an_earlier_state(review, patterns, gate_before):
    gate, server = gate_before(sorting, "sort_waiting"), review(patterns)
    server.drop(kinds({1: 2}, first=61))
    server.act("rate", rate=0.0)
    server.settle()
    ids, new = {name: image["id"] for name, image in server.images().items()}, list(kinds({1: 2}, first=61))

    def refusal(kind, names, seen, **more):
        return server.ask(kind, *names, seen={ids[name]: seen for name in names}, **more).json().get("detail", "")

    assert "no longer proposes ant" in refusal("label", new[:1], {"proposal": "ant"}, label="ant")
    gate.clear()
    try:
        server.act("exclude", "cat/0.png")
        assert "cat/0.png is excluded by now" in refusal("keep", ["cat/1.png", "cat/0.png"], {"excluded": False})
        assert "still working out" in refusal("label", new, {"proposal": "bee"}, label="bee")
        assert server.decided() == {"cat/0.png": None}
        assert refusal("label", new[:1], {"proposal": "bee", "label": ""}, label="bee") == ""
    finally:
        gate.set()


def test_an_open_part_shows_its_new_decision_and_that_it_has_changed(
    page, review, small_parts, small_inspector, gate_before, tmp_path
):
    source, new, _ = small_parts(tmp_path)
    gate, server = gate_before(sorting, "sort_waiting"), review(source, small_inspector, new=new)
    server.act("label", "stain/stain-0.png", "stain/stain-1.png", label="good")  # which teaches it to pass stains
    server.settle()
    answers = {name: image["answer"] for name, image in server.images().items() if "answer" in image}
    name = next(name for name in answers if name.startswith("stain") and answers[name]["decision"] == "pass")
    visit(page, server, "#new")
    view(page, name)
    expect(page.locator("#finding.good")).to_have_text("Pass")
    gate.clear()
    try:
        server.act("undo")
        expect(page.locator("#finding")).not_to_have_class(re.compile("good"))
        expect(page.locator("#freshness")).to_have_text("Updating…")
    finally:
        gate.set()
    expect(page.locator("#finding:is(.bad, .warn)")).to_have_text(re.compile("Fail|Needs a look"))
    expect(page.locator("#freshness")).to_have_text("Changed from Pass")
    expect(page.locator("#viewer .move")).not_to_contain_text("good")


def test_a_class_that_was_undone_is_no_longer_proposed(page, review, patterns, gate_before):
    gate, server = gate_before(sorting, "sort_waiting"), review(patterns)
    server.drop(kinds({5: 4}))
    server.act("rate", rate=0.0)
    server.act("label", *kinds({5: 3}), label="moth")
    visit(page, server, "#new")
    view(page, "5-63.png")
    expect(page.locator("#viewer .move")).to_contain_text("Add to moth")
    gate.clear()
    try:
        server.act("undo")
        expect(page.locator("#viewer")).not_to_contain_text("moth")
    finally:
        gate.set()
    expect(page.locator("#finding")).to_have_text("Unknown")


def test_a_correction_by_the_keys_2_or_3_is_the_users_own_label(page, review, patterns):
    server = review(patterns)
    server.drop(kinds({1: 3}))
    visit(page, server, "#new?order=doubt")
    page.keyboard.press("n")
    names = []
    for key in "123":
        expect(page.locator("#viewer-name")).not_to_have_text(names[-1] if names else "")
        settle(page)
        expect(page.locator(f".strip [aria-keyshortcuts='{key}']")).to_be_enabled()
        names.append(page.text_content("#viewer-name").strip())
        page.keyboard.press(key)
        expect(page.locator("#message")).to_contain_text(names[-1])
    assert [labelled_by(server, name) for name in names] == ["model", "user", "user"]


def test_an_added_image_is_new_again_when_that_is_undone_after_a_restart(page, review, patterns, tmp_path):
    server = review(patterns, new=write_files(tmp_path / "new", kinds({1: 3}) | {"broken.png": b"?"}))
    server.settle()
    server.drop({"dropped.png": png(2, 60)})
    server.act("label", *kinds({1: 3}), "dropped.png", label="bee")
    server.restart()
    server.settle()
    visit(page, server, "#new")
    expect(page.locator("#not-taken")).to_have_text("1 not taken")
    page.keyboard.press("u")
    for name in [*kinds({1: 3}), "dropped.png"]:
        expect(tile(page, name).locator("img")).to_have_js_property("naturalWidth", 64)
    server.act("exclude", "ant/0.png")  # which ends the chance to redo, and deletes the stored copies
    server.act("label", "dropped.png", label="cat")
    assert server.decided() == {"ant/0.png": None, "dropped.png": "cat"}


def test_a_second_drop_is_shown_and_moves_nothing_under_a_user_at_work(page, review, patterns, tmp_path, gate_before):
    gate, server = gate_before(sorting, "sort_waiting"), review(patterns)
    visit(page, server, "#new")
    for number in (1, 2):
        page.mouse.move(600, 400)
        drop(page, *write_files(tmp_path / str(number), kinds({number: 3})).iterdir())
        expect(page.locator(".tile .badge:not(.outdated)")).to_have_count(3 * number)
    expect(page.locator("#refresh")).to_be_disabled()
    gate.clear()
    try:
        drop(page, *write_files(tmp_path / "3", kinds({0: 3})).iterdir())
        expect(page.locator(".tile")).to_have_count(9)
        tile(page, "1-60.png").click(modifiers=["Control"])
        page.keyboard.press("Escape")
        place = tile(page, "1-60.png").bounding_box()
    finally:
        gate.set()
    expect(page.locator(".tile .badge:not(.outdated)")).to_have_count(9)
    expect(page.locator(".heading h2").last).to_have_text("Just arrived")
    assert tile(page, "1-60.png").bounding_box() == place


def test_a_queue_that_is_begun_during_reading_grows(page, review, patterns):
    server = review(patterns)
    server.drop(kinds({1: 2}))
    visit(page, server, "#new")
    page.keyboard.press("n")
    expect(page.locator(".place")).to_have_text("1 of 2")
    first = page.text_content("#viewer-name")
    server.drop(kinds({5: 3}))  # as the next batch of a folder arrives
    expect(page.locator(".place")).to_have_text("1 of 5")
    expect(page.locator("#viewer-name")).to_have_text(first)


def test_filters_combine_and_a_search_says_what_it_is_limited_to(page, review, patterns):
    visit(page, review(patterns), "#examples?class=bee")
    page.fill("#search", "wrong")
    expect(page.locator(".scroller")).to_contain_text("Nothing matches “wrong” in the class bee.")
    expect(page.locator("#limits")).to_contain_text("the class bee")
    page.get_by_role("button", name="Search everywhere: 1 more").click()
    expect(page.locator(".tile .caption")).to_have_text(["wrong.png"])
    page.fill("#search", "")
    page.set_viewport_size({"width": 390, "height": 844})
    page.get_by_label("Class", exact=True).select_option("ant")
    page.get_by_label("Show", exact=True).select_option("attention")
    expect(page.get_by_label("Class", exact=True)).to_have_value("ant")
    page.get_by_label("Class", exact=True).select_option("bee")
    expect(page.get_by_label("Show", exact=True)).to_have_value("attention")
    expect(page.locator(".scroller")).to_contain_text("There are no images in Suspects and the class bee.")


def test_labelling_ends_by_saying_what_is_left(page, review, tmp_path):
    files = kinds({0: 1, 1: 1}) | {"copy.png": png(0, 60), "broken.png": b"?"}
    server = review(write_files(tmp_path / "loose", files))
    server.act("label", "0-60.png", label="ant")
    server.act("label", "1-60.png", label="bee")
    visit(page, server)
    expect(page.locator(".step")).to_contain_text("There is nothing more to ask")
    expect(page.locator("#left")).to_have_text("Left to do: 1 image without a label, 1 unreadable file.")
    server.act("exclude", "copy.png", "broken.png")
    expect(page.locator("#left")).to_have_text("Nothing is left to do.")


def test_one_subfolder_among_loose_images_is_no_class(page, review, tmp_path):
    loose = write_files(tmp_path / "loose", kinds({0: 8, 1: 8}))
    write_files(loose / "more", kinds({2: 3}))
    visit(page, review(loose), "#label")
    expect(page.locator("#labelled")).to_have_text("0 labelled, 19 not yet")


def test_class_counts_leave_out_unreadable_files_and_one_figure_has_one_text(page, review, patterns):
    (patterns / "ant" / "wrong.png").write_text("no image")
    visit(page, review(patterns))
    expect(page.locator("#classes .count")).to_have_text(["8", "8", "8"])
    expect(section(page, "ant").locator(".size")).to_contain_text("8 examples")
    go_to(page, "Model")
    figure = page.text_content("#accuracy")
    assert figure.endswith("%")
    expect(page.locator("#accuracy + p")).to_contain_text(figure)


def test_a_page_left_open_over_a_restart_has_no_stale_heading(page, review, patterns):
    server = review(patterns)
    server.drop(kinds({5: 3}))
    visit(page, server, "#new")
    tile(page, "5-60.png").focus()
    page.keyboard.press("ArrowRight")
    server.restart()
    expect(page.locator(".heading")).to_have_count(0)
    expect(page.locator("#message")).to_contain_text("Dropped images that were not added are gone")


def test_the_model_file_goes_on_following_after_a_fit_with_the_unlabelled_images(page, tiny_encoder, tmp_path, run):
    loose, output = write_files(tmp_path / "loose", kinds({0: 12, 1: 12})), tmp_path / "parts.handful"
    flags = ["--encoder", tiny_encoder, "--head", "prototype", "-o", output]

    def name(*numbers):
        with running("review", loose, *flags) as server:
            for image, label in [(f"{kind}-{number}.png", f"kind{kind}") for number in numbers for kind in (0, 1)]:
                visit(page, server, f"#new?q={image}")
                view(page, image)
                page.keyboard.press("r")
                new_class(page, label)
                said(page, f"Added {image} to {label}")

    name(60)
    run("fit", loose, "--unlabelled", loose, *flags)
    name(61)
    model = load_model(output)
    assert (len(model.examples), bool(model.provenance.unlabelled)) == (4, True)


def test_an_inspectors_page_shows_limits_counts_confirmed_defects_and_exports_itself(
    page, review, small_parts, small_inspector, tmp_path, run
):
    source, new, _ = small_parts(tmp_path)
    server = review(source, small_inspector, new=new, output=tmp_path / "reviewed")
    server.settle()
    visit(page, server, "#model")
    with page.expect_download() as download:
        page.get_by_role("button", name="Images").click()
    download.value.save_as(tmp_path / "corrected.zip")
    run("fit", tmp_path / "corrected.zip", "-o", tmp_path / "again")
    reviewed, again = load_model(tmp_path / "reviewed"), load_model(tmp_path / "again")
    parts = sorted(new.iterdir())
    assert list(again.classify(parts)) == list(reviewed.classify(parts))

    go_to(page, "New images")
    expect(page.locator("#filters bdi")).to_have_text(
        ["All", "Fail", "Needs a look", "Pass", "Unreadable", "Set aside"]
    )
    view(page, "stain-0.png")
    (part,), rule = reviewed.classify([new / "stain-0.png"]), reviewed.rule
    shown = map(float, re.findall(r"\d+(?:\.\d+)?", page.text_content("#score")))
    assert list(shown) == pytest.approx([part.defect_score, rule.pass_up_to, rule.fail_above], rel=0.05)
    page.keyboard.type("rdent\n")
    expect(page.locator("#class-hint")).to_contain_text("A new name is a kind of defect")
    page.keyboard.press("Escape")
    expect(page.locator("#viewer .move")).to_contain_text("Add to stain")
    page.keyboard.press("m")
    said(page, "Added stain-0.png to stain")
    go_to(page, "Model")
    settle(page)
    expect(page.locator("#accuracy")).to_have_text("25%")  # three defects promise one in four, and two one in three

    good = [f"good/good-{number}.png" for number in range(6)]
    assert "no model could be fitted" in server.ask("exclude", *good).json()["detail"]
