"""torchreid's own Python interface, after `import torchreid_msga`."""

import shutil

import numpy as np
import pytest
import torch
import torchreid
from torchreid.utils import FeatureExtractor, load_pretrained_weights, resume_from_checkpoint

from tests.support import results, small_model
from torchreid_msga import Extractor, MSGADataManager, MSGAEngine, UserError
from torchreid_msga.checkpoint import describe, save_file
from torchreid_msga.data.preprocessing import Preprocessing


def stock_manager(root, sampler="RandomIdentitySampler", name="folder"):
    options = {"height": 64, "width": 32, "batch_size_train": 8, "workers": 0, "use_gpu": False}
    return torchreid.data.ImageDataManager(str(root), name, train_sampler=sampler, **options)


@pytest.mark.parametrize(
    ("engine", "loss", "sampler"),
    [
        ("ImageSoftmaxEngine", "softmax", "RandomSampler"),
        ("ImageTripletEngine", "triplet", "AugmentationTripletSampler"),
    ],
)
def test_stock_engines_train_our_model_and_their_checkpoints_describe_it(
    people, tmp_path, engine, loss, sampler
):
    data, model = stock_manager(people, sampler), small_model(12, loss=loss, literal=True)
    assert isinstance(data, MSGADataManager) == (loss == "triplet")
    before = model.backbone.pos_embed.detach().clone()
    optimizer = torchreid.optim.build_optimizer(model)
    scheduler = torchreid.optim.build_lr_scheduler(optimizer)
    trainer = getattr(torchreid.engine, engine)(data, model, optimizer, scheduler=scheduler, use_gpu=False)
    trainer.run(str(tmp_path), max_epoch=1, ranks=[1])
    assert not torch.equal(before, model.backbone.pos_embed)

    path = tmp_path / "model/model.pth.tar-1"
    batch = next(iter(data.test_loader["folder"]["query"]))
    expected = torch.nn.functional.normalize(model(batch["img"])).detach()
    np.testing.assert_allclose(Extractor(path, "cpu")(batch["impath"]), expected, atol=1e-5)
    assert resume_from_checkpoint(path, model, optimizer, scheduler) == 1


def test_our_engine_takes_torchreids_optimiser_and_scheduler(people, tmp_path):
    data, model = stock_manager(people, "AugmentationTripletSampler"), small_model(12, loss="triplet")
    optimizer = torchreid.optim.build_optimizer(model, lr=1e-3)
    engine = MSGAEngine(data, model, optimizer, torchreid.optim.build_lr_scheduler(optimizer))
    engine.run(save_dir=str(tmp_path), max_epoch=2)
    assert isinstance(engine, torchreid.engine.Engine) and engine.get_current_lr() == pytest.approx(1e-5)
    assert results(tmp_path) == engine.results


@pytest.mark.parametrize(
    "options", [{}, {"layers": 0}, {"literal": True, "heads": 2, "stride": 11, "num_cameras": 3}]
)
def test_feature_extractor_gives_our_features_whatever_the_keys(people, tmp_path, options):
    path, images = tmp_path / "model.pth", sorted(map(str, (people / "query").iterdir()))[:3]
    save_file(describe(small_model(**options), Preprocessing(64, 32)), path)
    features = FeatureExtractor("msga_vit_tiny", str(path), device="cpu")(images)
    np.testing.assert_allclose(
        torch.nn.functional.normalize(features), Extractor(path, "cpu")(images), atol=1e-5
    )


def test_nothing_loads_part_of_a_checkpoint_or_shrugs_at_a_wrong_path(trained_run, tmp_path):
    path = str(trained_run / "model/model.pth.tar-2")
    with pytest.raises(UserError, match="holds msga_vit_tiny"):
        FeatureExtractor("resnet18", path, device="cpu")
    with pytest.raises(UserError, match="No checkpoint file"):
        FeatureExtractor("msga_vit_tiny", str(tmp_path / "typo.pth"), device="cpu")
    with pytest.raises(UserError, match=r"msga\.stride"):
        load_pretrained_weights(small_model(stride=12), path)
    with pytest.raises(UserError, match="does not fit"):
        load_pretrained_weights(torchreid.models.build_model("osnet_x0_25", 1, pretrained=False), path)


def test_a_missing_data_set_is_not_downloaded(tmp_path):
    with pytest.raises(UserError, match="No data set at"):
        stock_manager(tmp_path, name="market1501")
    assert not list(tmp_path.iterdir())


def test_torchreids_own_data_sets_do_not_hang_on_a_truncated_image(people, tmp_path):
    path = tmp_path / "cut.jpg"
    path.write_bytes(next((people / "query").iterdir()).read_bytes()[:900])
    items = [(str(path), 0, 0)]
    with pytest.raises(UserError, match=r"cut\.jpg"):
        torchreid.data.ImageDataset(items, items, items)[0]


def test_the_stock_manager_loads_a_set_with_no_training_split(people, tmp_path):
    shutil.copytree(people, tmp_path / "set", ignore=shutil.ignore_patterns("train"))
    data = stock_manager(tmp_path / "set", "RandomSampler")
    assert len(data.train_loader) == 0 and len(data.test_loader["folder"]["query"]) > 0
