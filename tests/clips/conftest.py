import pytest

from handful import ImageClassifier
from tests import making
from tests.clips.filming import KINDS


@pytest.fixture(scope="package")
def model_file(tmp_path_factory, tiny_encoder):
    """A classifier of ant, bee and empty."""
    root = tmp_path_factory.mktemp("trap")
    examples = making.write_patterns(root / "examples", KINDS, range(100, 125))
    ImageClassifier(encoder=tiny_encoder).fit(examples).save(root / "model.handful")
    return root / "model.handful"
