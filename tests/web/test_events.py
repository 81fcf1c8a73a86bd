"""Clips and events on the review page."""

import pytest
from playwright.sync_api import expect

from handful.model.fitting import fit
from handful.model.listing import StoredExamples
from handful.review import exporting
from tests import making
from tests.clips.filming import KINDS, film, photo
from tests.web import driving
from tests.web.driving import said, section, settle, shows, view, visit

pytest.importorskip("av")

VISIT = ["empty"] * 10 + ["ant"] * 10
EMPTY, ANT = "1.mp4#t=0", "1.mp4#t=1"


@pytest.fixture
def examples(tmp_path):
    return making.write_patterns(tmp_path / "examples", KINDS, range(100, 108))


def labels_of(model):
    table = model.examples
    return {name: label for name, label in zip(table.names, table.labels.tolist(), strict=True) if "mp4" in name}


def frames(page):
    return page.locator("#event .frames button")


def test_fit_follows_a_decision_about_a_frame_even_after_its_clip_is_renamed(review, examples, tiny):
    clip = film(examples / "ant" / "1.mp4", VISIT)
    served = review(examples)
    served.act("label", f"ant/{EMPTY}", label="empty")
    picture = served.client.get(f"/api/pictures/{served.images()[f'ant/{ANT}']['id']}?size=large")
    assert picture.headers["content-type"] == "image/jpeg"
    model, notes = fit(StoredExamples(examples), tiny.options)
    assert (labels_of(model), notes) == ({f"ant/{EMPTY}": "empty", f"ant/{ANT}": "ant"}, [])

    clip.rename(clip.with_name("2.mp4"))
    model, notes = fit(StoredExamples(examples), tiny.options)
    assert (labels_of(model), notes) == ({"ant/2.mp4#t=0": "empty", "ant/2.mp4#t=1": "ant"}, [])


@pytest.mark.parametrize("write", [exporting.write_corrected_table, exporting.write_corrected_folder])
def test_an_export_holds_the_frames_of_clips_as_one_group(review, examples, tiny, tmp_path, write):
    film(examples / "ant" / "1.mp4", VISIT)
    snapshot, target = review(examples).ledger.snapshot, tmp_path / ("out.csv" if "table" in write.__name__ else "out")
    write(snapshot, tiny, target)
    exported = fit(StoredExamples(target), tiny.options)[0].examples
    assert sorted(map(bytes, exported.embeddings)) == sorted(map(bytes, snapshot.table.embeddings))
    first, second = (group for group in exported.groups if group.startswith("clip"))
    assert first == second


def test_a_card_of_loose_clips_is_labelled_from_nothing(review, tiny, tmp_path):
    film(tmp_path / "card" / "1.mp4", VISIT)
    served = review(tmp_path / "card")
    served.act("label", ANT, label="ant")
    model, notes = fit(StoredExamples(tmp_path / "card"), tiny.options)
    assert (labels_of(model), notes) == ({ANT: "ant"}, [])
    served.restart()
    assert {name: tile["label"] for name, tile in served.images().items()} == {EMPTY: "", ANT: "ant"}


def test_dropped_clips_are_accounted_for_and_an_added_one_is_one_group(review, examples, tiny, tmp_path):
    served, clip = review(examples), film(tmp_path / "1.mp4", VISIT).read_bytes()
    taken, cut_off, copy = served.drop({"1.mp4": clip, "2.mp4": clip[:100], "3.mp4": clip})
    assert (taken, "cut off" in cut_off, copy) == (None, True, f"identical to {EMPTY}.jpg")
    served.act("label", f"{EMPTY}.jpg", f"{ANT}.jpg", label="ant")
    assert fit(StoredExamples(examples), tiny.options)[0].examples.groups[-2:].tolist() == ["clip 1.mp4"] * 2


def test_the_clip_of_a_live_photo_is_left_out_of_new_images(review, examples, tmp_path):
    photo(tmp_path / "new" / "1.jpg", "ant"), film(tmp_path / "new" / "1.mov", VISIT)
    served = review(examples, new=tmp_path / "new")
    served.settle()
    assert [name for name, tile in served.images().items() if not tile["label"]] == ["1.jpg"]
    assert [name for name, _ in served.inbox.left_out] == ["1.mov"]


def test_an_event_is_a_strip_and_is_decided_and_undone_as_a_whole(review, examples, page, tmp_path):
    card = tmp_path / "card"
    for number, (kind, second) in enumerate([(2, 0), (1, 2), (2, 4), (2, 500)]):
        photo(card / f"{number}.jpg", making.pattern(kind, 100 + number), second)
    film(card / "clip.mp4", VISIT, second=900)
    served = review(examples, new=card)
    served.settle()
    visit(page, served, "#new?show=events")
    titles = ["2024-05-01 12:00:00", "2024-05-01 12:08:20", "2024-05-01 12:15:00 · clip.mp4"]
    expect(page.locator(".heading h2")).to_have_text(titles)
    section(page, titles[0]).get_by_role("button", name="Add all to bee").click()
    said(page, "Added 3 images to bee")
    assert served.decided() == dict.fromkeys(["0.jpg", "1.jpg", "2.jpg"], "bee")
    page.keyboard.press("u")
    said(page, "Undone: Added 3 images to bee")
    settle(page)
    assert served.decided() == {}

    # Photos are decided one by one until the user says otherwise, and then a single decision is not overruled.
    view(page, "0.jpg")
    expect(frames(page).locator(".caption")).to_have_text(["0 s", "2 s · decides", "4 s"])
    page.keyboard.press("x")
    said(page, "Set aside 0.jpg")
    shows(page, "1.jpg")
    frames(page).nth(2).click()
    shows(page, "2.jpg")
    page.keyboard.press("b")
    expect(page.locator("#viewer .bar")).to_contain_text("For all 2 frames")
    page.keyboard.press("r")
    driving.new_class(page, "wasp")
    said(page, "Added 2 images to wasp")
    shows(page, "3.jpg")
    expect(page.locator("#event")).to_have_count(0)
    assert served.decided() == {"1.jpg": "wasp", "2.jpg": "wasp"}
    assert served.images()["0.jpg"]["decision"] == "excluded"


def test_a_clip_is_decided_as_a_whole_by_the_frame_that_shows_the_animal(review, examples, page, tmp_path):
    film(tmp_path / "card" / "1.mp4", VISIT)
    served = review(examples, new=tmp_path / "card")
    served.settle()
    visit(page, served, "#new")
    view(page, f"{EMPTY}.jpg")
    expect(frames(page).locator(".caption")).to_have_text(["0 s", "1 s · decides"])
    page.locator("#viewer").get_by_role("button", name="Add 2 to ant").click()
    said(page, "Added 2 images to ant")
    assert served.decided() == {f"{EMPTY}.jpg": "ant", f"{ANT}.jpg": "ant"}
    page.keyboard.press("u")
    said(page, "Undone: Added 2 images to ant")
    assert served.decided() == {}
