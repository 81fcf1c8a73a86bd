"""An inspection model behind `serve` and on the review page, with the real encoder on the demo's plates."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from handful.demo.inspection import write_parts
from handful.model.fitting import fit
from handful.model.listing import StoredExamples
from handful.model.model_file import load_model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import badge, go_to, settle, view, visit

OPTIONS = FitOptions(good="good", scale=0.6, groups="none", false_reject_rate=None)


@pytest.fixture(scope="module")
def plates(tmp_path_factory):
    """The folder, and one new part of each kind."""
    root = tmp_path_factory.mktemp("plates")
    return root, {part.shows: part for part in write_parts(root) if part.label is None}


def colour_at(content, x, y):
    """How far the pixel is from grey."""
    picture = Image.open(io.BytesIO(content)).convert("RGB")
    return np.ptp(picture.getpixel((x * picture.width, y * picture.height)))


def test_serve_gives_the_decision_the_spot_and_the_heat_map(plates, client_of, page):
    root, new = plates
    client = client_of(create_api(fit(StoredExamples(root / "examples"), OPTIONS)[0], Access()))
    files = [("files", new[kind].path.read_bytes()) for kind in ("good", "scratch")] + [("files", b"no image")]
    good, scratched, unreadable = client.post("/predict", files=files).json()
    assert [record["decision"] for record in (good, scratched, unreadable)] == ["pass", "fail", "review"]
    assert (scratched["x"], scratched["y"]) == pytest.approx(new["scratch"].spot, abs=0.08)
    assert list(client.get("/openapi.json").json()["components"]["schemas"]["InspectedPart"]["properties"]) == [*good]
    page.goto(str(client.base_url))
    page.set_input_files("#files", new["scratch"].path)
    expect(page.locator("#headline")).to_have_text("Fail")
    expect(page.get_by_alt_text("The image with its heat map")).to_be_visible()


def test_the_queue_shows_heat_maps_and_its_model_is_that_of_fit(plates, review, page, tmp_path):
    root, new = plates
    source, output = shutil.copytree(root / "examples", tmp_path / "examples"), tmp_path / "model.handful"
    server = review(source, Pipeline.of(OPTIONS), output=output, new=root / "new")
    names = {kind: part.path.relative_to(root / "new").as_posix() for kind, part in new.items()}
    visit(page, server)
    expect(badge(page, names["good"])).to_have_text("pass")
    expect(badge(page, names["stain"])).to_contain_text("fail")
    heat = server.client.get(f"/api/heatmaps/{server.images()[names['scratch']]['id']}").content
    assert (
        colour_at(heat, *new["scratch"].spot) > colour_at(new["scratch"].path.read_bytes(), *new["scratch"].spot) + 50
    )

    view(page, names["stain"])
    expect(page.locator("#finding")).to_have_text("Fail")
    page.wait_for_function("() => document.querySelector('img.heat')?.naturalWidth > 0")
    expect(page.locator(".strip").first).to_be_visible()
    page.keyboard.press("h")
    expect(page.get_by_alt_text("Heat map")).to_have_count(0)
    page.keyboard.type("rstain\n\n")
    go_to(page, "Model")
    settle(page)
    expect(page.get_by_text("of defects like the examples will pass")).to_be_visible()
    server.settle()
    saved, fresh = load_model(output), fit(StoredExamples(source), OPTIONS)[0]
    assert "stain" in saved.classes
    assert server.state()["rate"]["summary"].startswith("About 8% of good parts")  # 12 parts cannot promise 5%
    assert saved.rule == fresh.rule
