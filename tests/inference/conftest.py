import shutil

import pytest

from tests.inference.support import write_checkpoint
from torchreid_msga.inference import Extractor


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("inference") / "model.pth.tar")


@pytest.fixture(scope="session")
def extractor(checkpoint):
    return Extractor(checkpoint, "cpu", batch_size=4)


@pytest.fixture
def crops(people, tmp_path):
    """A folder of 18 images that the test may change."""
    return shutil.copytree(people / "gallery", tmp_path / "crops")


@pytest.fixture
def batch_sizes(extractor):
    """The size of each batch that the extractor's model gets during the test."""
    sizes = []
    assert extractor.dim  # found by one pass, which is not counted
    first = extractor.model.backbone.patch_embed
    with first.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0]))):
        yield sizes
