import pytest

from handful import ObjectDetector
from handful.demo.counting import write_counting_demo


@pytest.fixture(scope="session")
def trays(tmp_path_factory):
    """The folder of the demo's trays, and the parts in each new one."""
    root = tmp_path_factory.mktemp("trays")
    return root, write_counting_demo(root)


@pytest.fixture(scope="session")
def detector(trays):
    """Load `detector_file` for one to change."""
    return ObjectDetector().fit(trays[0] / "examples")


@pytest.fixture(scope="session")
def detector_file(detector, tmp_path_factory):
    path = tmp_path_factory.mktemp("detector") / "trays.handful"
    detector.save(path)
    return path
