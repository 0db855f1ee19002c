from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from tests.support import small_model
from torchreid_msga import Extractor, UserError
from torchreid_msga.checkpoint import Checkpoint, describe, fingerprint, save_file
from torchreid_msga.checkpoint.loading import FIXED_OPTIONS
from torchreid_msga.checkpoint.sharing import export_checkpoint
from torchreid_msga.config import DEFAULTS
from torchreid_msga.data.preprocessing import Preprocessing
from torchreid_msga.data.synthetic import drawn_people
from torchreid_msga.inference import Gallery, update_index
from torchreid_msga.models import msga_vit_tiny


@pytest.fixture
def hub(monkeypatch):
    """The seed of the weights that timm takes for pretrained."""
    create, state = timm.create_model, {"seed": 0}

    def create_model(name, pretrained=False, **options):
        model, generator = create(name, **options), torch.Generator().manual_seed(state["seed"])
        for weight in model.state_dict().values() if pretrained else ():
            if weight.ndim > 1:
                weight.copy_(0.02 * torch.randn(weight.shape, generator=generator))
        return model

    monkeypatch.setattr(timm, "create_model", create_model)
    return state


@pytest.fixture
def tuned(hub, tmp_path):
    """A model whose matrices differ from the pretrained ones by rank 3, and one of them by rank 12."""
    torch.manual_seed(0)
    model = msga_vit_tiny(3, backbone="test_vit", image_size=(64, 32), layers=0, parts=2)
    for name, weight in model.backbone.blocks.state_dict().items():
        if weight.ndim == 2:
            rank = 12 if name == "1.mlp.fc1.weight" else 3
            weight += 0.01 * torch.randn(len(weight), rank) @ torch.randn(rank, weight.shape[1])
    save_file(describe(model, Preprocessing(64, 32)), tmp_path / "tuned.pth")
    return tmp_path / "tuned.pth"


@pytest.mark.parametrize(
    ("options", "share"), [({}, 0.55), ({"int8": True}, 0.33), ({"rank": 4, "int8": True}, 0.1)]
)
def test_a_compact_file_is_small_and_gives_nearly_the_same_features(tuned, options, share):
    export_checkpoint(tuned, output := tuned.with_name("m.safetensors"), **options)
    assert output.stat().st_size < share * tuned.stat().st_size
    before, after = (Extractor(path, "cpu")(drawn_people(3)) for path in (tuned, output))
    assert (before * after).sum(axis=1).min() > 0.9995
    key = "backbone.blocks.1.mlp.fc1.weight"
    torch.testing.assert_close(
        *(Checkpoint.read(path).weights[key] for path in (tuned, output)), rtol=0, atol=0.004
    )


def test_another_base_or_a_changed_byte_is_refused_and_an_index_stays_small(tuned, hub, people):
    export_checkpoint(tuned, output := tuned.with_name("m.safetensors"), rank=4)
    update_index(Extractor(output, "cpu"), people / "query", index := tuned.with_name("index"))
    data = bytearray(output.read_bytes())
    data[-99] ^= 1
    output.write_bytes(data)
    with pytest.raises(UserError, match="damaged"):
        Extractor(output)
    query = next((people / "query").iterdir())
    assert (
        Gallery(index).search(query)[0][0].path == query and index.stat().st_size < tuned.stat().st_size / 2
    )
    hub["seed"] = 1
    with pytest.raises(UserError, match="other weights of test_vit"):
        Gallery(index).search(query)


def test_a_new_option_at_its_default_leaves_the_fingerprint_alone(monkeypatch):
    model = small_model()
    before = fingerprint(model, Preprocessing())
    monkeypatch.setitem(DEFAULTS, "msga.a_new_one", 0)
    FIXED_OPTIONS.insert(0, "a_new_one")
    try:
        assert fingerprint(model, Preprocessing()) == before
        model.options["a_new_one"] = 1
        assert fingerprint(model, Preprocessing()) != before
    finally:
        del FIXED_OPTIONS[0]


def test_the_format_from_before_torch_1_6_is_read_exactly(tmp_path):
    shared = torch.arange(12.0).view(3, 4)
    weights = {
        "a": shared,
        "b": shared.T[1:],
        "c": torch.tensor(7),
        "d": torch.nn.Parameter(torch.ones(2).half()),
    }
    torch.save(
        {"state_dict": weights, "rank1": np.float32(0.5)},
        path := Path(tmp_path, "old.pth"),
        _use_new_zipfile_serialization=False,
    )
    checkpoint = Checkpoint.read(path)
    torch.testing.assert_close(checkpoint.weights, weights, rtol=0, atol=0)
    assert checkpoint.contents["rank1"] == 0.5


def test_an_option_keeps_its_spelling_in_the_fingerprint(tmp_path):
    save_file(describe(model := small_model(camera_weight=0), Preprocessing(64, 32)), tmp_path / "m.pth")
    assert Extractor(tmp_path / "m.pth").fingerprint == fingerprint(model, Preprocessing(64, 32))


def test_an_index_of_a_low_rank_model_opens_on_a_cpu_that_rounds_otherwise(tuned, people, monkeypatch):
    export_checkpoint(tuned, output := tuned.with_name("m.safetensors"), rank=4)
    update_index(Extractor(output, "cpu"), people / "query", index := tuned.with_name("index"))
    monkeypatch.setattr(torch.Tensor, "addmm_", lambda base, left, right: (base + left @ right) * (1 + 2e-7))
    query = next((people / "query").iterdir())
    assert Gallery(index).search(query)[0][0].path == query
