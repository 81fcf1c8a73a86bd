"""Which images the review page is told to show as one burst."""

from dataclasses import replace

from tests.making import pattern


def test_shots_of_one_object_are_a_burst_and_unreadable_files_are_not(review, tiny, patterns):
    for shot in range(2):
        pattern(0, 40 + shot).save(patterns / "ant" / f"part7_{shot}.png")
        (patterns / "bee" / f"broken{shot}.png").write_text(f"no image {shot}")
    images = review(patterns, replace(tiny, options=replace(tiny.options, groups=r"name:part\d"))).images()
    assert {"bee/broken0.png", "bee/broken1.png"} <= set(images)
    assert sorted(name for name, tile in images.items() if "group" in tile) == ["ant/part7_0.png", "ant/part7_1.png"]
