"""A model with concepts on the review page and behind the server, through the real encoder."""

import json
import shutil

from playwright.sync_api import expect

from handful.model.model_file import load_model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import go_to, said, section, settle, visit


def test_a_guess_can_name_a_group_and_the_saved_model_is_served(page, review, client_of, image_set, tmp_path, run):
    photos = {folder.name: sorted(folder.iterdir())[:3] for folder in (image_set("office") / "amazon").iterdir()}
    for name, folder in {"mug": "examples/mug", "keyboard": "examples/keyboard", "bike": "new"}.items():
        (tmp_path / folder).mkdir(parents=True)
        for photo in photos[name]:
            shutil.copy(photo, tmp_path / folder)
    pipeline = Pipeline.of(FitOptions(encoder="siglip2-base", groups="none"))
    server = review(tmp_path / "examples", pipeline, new=tmp_path / "new", output=tmp_path / "m.handful")
    server.settle()
    visit(page, server)
    go_to(page, "New images")
    group = section(page, "Unknown, group 1")
    expect(group.locator(".size")).to_contain_text("3 images · may be ")
    expect(group.locator(".size")).to_contain_text("bicycle")

    group.locator("button.name").click()
    guess = page.get_by_role("option").and_(page.get_by_title("bicycle", exact=True))
    expect(guess).to_contain_text("a guess")
    expect(page.get_by_role("option", selected=True)).to_have_count(0)  # Enter alone must not take a guess.
    guess.click()
    said(page, "Added 3 images to bicycle")
    settle(page)

    server.settle()
    client = client_of(create_api(load_model(tmp_path / "m.handful"), Access()))
    [served] = client.post("/predict", content=photos["bike"][0].read_bytes()).json()
    local = json.loads(run("predict", tmp_path / "m.handful", photos["bike"][0], "--format", "jsonl").out)
    assert served["closest"] == "bicycle"
    assert (served["confidence"], served["unknown_score"]) == (local["confidence"], local["unknown_score"])
