from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from handful.report.copying import folder_names


@given(st.lists(st.text(alphabet="aA./\\ _\0:猫", max_size=4), unique=True))
def test_folder_names_are_distinct_visible_and_one_level_deep(labels):
    names = list(folder_names(labels, reserved=["_a"]).values())
    assert len({name.casefold() for name in names} - {"_a"}) == len(labels)
    assert all(Path(name).name == name and not name.startswith(".") and "\\" not in name for name in names)


def test_a_plain_label_keeps_its_name():
    assert folder_names(["a/b", "a_b", "NUL", "猫 1"]) == {
        "a_b": "a_b",
        "a/b": "a_b (2)",
        "NUL": "_NUL",
        "猫 1": "猫 1",
    }
