"""The figure for a new site, on sets where it is known beforehand."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from handful import ImageClassifier, load
from handful.errors import InputError
from tests.making import pattern

# In the west the two classes look like each other, so a model from the other sites gets every one wrong there.
KINDS = {"north": (0, 1), "south": (0, 1), "east": (0, 1), "west": (1, 0)}
SIZES = {"north": 6, "south": 6, "east": 6, "west": 2}
IMAGES = [
    (site, label, pattern(kind, 10 * place + number))
    for place, (site, kinds) in enumerate(KINDS.items())
    for label, kind in zip(("ant", "bee"), kinds, strict=True)
    for number in range(SIZES[site])
]
EXPECTED = {"east": 1, "north": 1, "south": 1, "west": 0}


def write(root, place="{label}/{site}"):
    lines = ["path,label,Farm"]
    for number, (site, label, picture) in enumerate(IMAGES):
        name, exif = f"{place.format(site=site, label=label)}/{number}.png", Image.Exif()
        exif[ExifTags.Base.Model] = site
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name, exif=exif)
        lines.append(f"{name},{label},{site}")
    (table := root.with_suffix(".csv")).write_text("\n".join([lines[0], *(f"{root.name}/{x}" for x in lines[1:])]))
    return table


def accuracies(model):
    return {site: result.accuracy for site, result in model.estimate().by_site.items()}


@pytest.mark.parametrize(
    ("rule", "place", "level"),
    [("folder", "{label}/{site}", 1), ("folder", "{site}/{label}", 2), ("camera", "{label}", 1)],
)
def test_folders_and_cameras_give_the_sites(tiny_encoder, tmp_path, rule, place, level):
    write(tmp_path / "set", place)
    model = ImageClassifier(encoder=tiny_encoder, sites=rule).fit(tmp_path / "set", reading={"class_level": level})
    assert accuracies(model) == EXPECTED


def test_each_site_counts_once_and_the_answers_do_not_change(tiny_encoder):
    sites, labels, pictures = map(list, zip(*IMAGES, strict=True))
    model = ImageClassifier(encoder=tiny_encoder).fit(pictures, labels, sites=sites)
    plain = ImageClassifier(encoder=tiny_encoder).fit(pictures, labels)
    assert model.estimate().new_site == 0.75
    assert model.estimate().accuracy == plain.estimate().accuracy > 0.85
    assert plain.estimate().new_site is None
    np.testing.assert_array_equal(model.predict_proba(pictures), plain.predict_proba(pictures))


def test_the_sites_of_a_column_hold_through_the_file_add_and_remove(run, tiny_encoder, tmp_path):
    table, file = write(tmp_path / "set"), tmp_path / "m.handful"
    printed = run("fit", table, "-o", file, "--encoder", tiny_encoder, "--sites", "column:farm").out
    assert "At a new site, expect about 75% right" in printed
    assert "The worst was west" in printed
    pattern(0, 90).save(tmp_path / "new.png")
    (tmp_path / "more.csv").write_text("path,label,Farm\nnew.png,ant,hill\n")
    run("add", file, tmp_path / "more.csv")
    (tmp_path / "loose").mkdir()
    pattern(0, 91).save(tmp_path / "loose" / "1.png")
    assert "gives no site to 1 of 1" in run("add", file, tmp_path / "loose", "--label", "ant").err
    run("remove", file, "set/ant/north/0.png")
    assert accuracies(load(file)) == EXPECTED | {"hill": 1}


def test_sites_that_cannot_be_tested_are_explained(tiny_encoder):
    sites, labels, pictures = map(list, zip(*IMAGES, strict=True))
    model = ImageClassifier(encoder=tiny_encoder)
    assert "from one site" in model.fit(pictures, labels, sites=["north"] * len(labels)).summary()
    assert "occur at several sites" in model.fit(pictures, labels, sites=labels).summary()
    assert model.estimate().new_site is None
    assert "use --sites and not --groups" in model.fit(pictures, labels, groups=sites).summary()
    with pytest.raises(InputError, match="one site an example"):
        model.fit(pictures, labels, sites=["north"])
    with pytest.raises(InputError, match="no rule 'farm' for sites"):
        ImageClassifier(encoder=tiny_encoder, sites="farm").fit(pictures, labels)
