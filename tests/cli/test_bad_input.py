import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.support import results, saved, scoring, training


@pytest.mark.parametrize(
    ("words", "mention"),
    [
        ("train.max_epochs 3", "'train.max_epoch'"),
        ("model.name msga_vit_tin", "'msga_vit_tiny'"),
        ("-t ocluded_reid", "'occluded_reid'"),
        ("--transforms random_flop", "'random_flip'"),
        ("--config-file cpuu", "'cpu'"),
        ("--config-file missing.yaml", "missing.yaml"),
        ("sampler.train_sampler RandomIdentitySample", "'RandomIdentitySampler'"),
        ("train.optim adamww", "'adamw'"),
        ("train.lr_scheduler cosin", "'cosine'"),
        ("train.precision bf17", "'bf16'"),
        ("msga.backbone test_vitt", "'test_vit'"),
        ("train.staged_lr True train.new_layers clasifier", "'classifier'"),
        ("train.fixbase_epoch 1 train.open_layers nek", "'neck'"),
        ("train.lr", "train.lr has no value"),
        ("train.lr fast", "train.lr"),
        ("train.lr nan", "train.lr"),
        ("train.max_epoch 1.5", "train.max_epoch"),
        ("train.max_epoch 0", "train.max_epoch"),
        ("model.pretrained maybe", "model.pretrained"),
        ("test.ranks [0]", "test.ranks"),
        ("msga.heads 5", "heads"),
        ("msga.stride 0", "stride"),
        ("msga.crop_area [0.9,0.1]", "msga.crop_area"),
        ("data.norm_mean [0,0,0]", "data.norm_mean"),
        ("data.k_tfm 3", "data.k_tfm"),
        ("test.visrank True", "test.visrank"),
        ("loss.triplet.weight_t 0 loss.triplet.weight_x 0", "loss.triplet.weight_t"),
        ("train.small_share 70", "train.small_share"),
        ("msga.parts 100000000", "msga.parts"),
        ("msga.parts 4", "msga.occluded"),
        ("msga.part_visibility True", "part_visibility"),
        ("msga.head part", "parts"),
        ("model.name resnet18 msga.layers 2", "msga.layers"),
        ("train.lr True", "train.lr"),
        ("data.sources [[[[[[[[[[[[[[[[a]]]]]]]]]]]]]]]]", "data.sources"),
        ("-s my/set=people", "NAME=PATH"),
        ("train.batch_size 400 sampler.train_sampler RandomSampler", "train.batch_size 400"),
        ("train.batch_size 10", "sampler.num_instances 4"),
        ("train.batch_size 10 sampler.train_sampler RandomIdentitySampler", "sampler.num_instances 4"),
        ("model.load_weights nowhere.pth", "nowhere.pth"),
        ("model.resume nowhere.pth", "nowhere.pth"),
        ("-s market1501", "market1501"),
    ],
)
def test_bad_settings_are_refused_before_training(command, people, words, mention):
    outcome = command(*training(people, "run", *words.split())).refuses(mention)
    assert "Start training" not in outcome.out and not Path("run/model").exists()


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("train: [", "my.yaml"),
        ("- 1", "my.yaml"),
        ("trian: {lr: 1}", "'train.lr'"),
        ("_BASE_: my.yaml", "_BASE_"),
        ("", "no settings"),
        ("# nothing yet", "no settings"),
        ("train: {lr: 1}\ntrain: {seed: 2}", "twice"),
        ("train: &a {lr: *a}", "itself"),
        pytest.param("train: " + "[" * 50_000, "deep", id="deep"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "aliases",
            id="bomb",
        ),
    ],
)
def test_bad_config_files_are_refused(command, text, mention):
    Path("my.yaml").write_text(text)
    command("train", "--config-file", "my.yaml").refuses(mention)


def test_overrides_may_follow_a_list_flag_and_whole_numbers_serve_as_floats(command, people, trained_run):
    weights = trained_run / "model/model.pth.tar-2"
    words = (
        "model.load_weights",
        weights,
        "loss.triplet.weight_t",
        1,
        "test.eval_freq",
        -1,
        "data.workers",
        0,
    )
    command("test", "--root", people, "-t", "folder", *words).succeeds()
    assert results() == results(trained_run)


@pytest.mark.parametrize("split", ["train", "gallery"])
def test_a_truncated_image_is_named_before_training(command, people, split):
    shutil.copytree(people, "set")
    victim = sorted(Path("set", split).iterdir())[3]
    victim.write_bytes(victim.read_bytes()[:900])
    assert "Start training" not in command(*training("set")).refuses(victim.name).out


def test_an_image_past_the_pixel_limit_is_refused(command, people):
    shutil.copytree(people, "set")
    Image.new("1", (9000, 9000)).save("set/train/0001_c1s1_999999_00.png")
    command(*training("set")).refuses("0001_c1s1_999999_00.png")


def test_an_image_that_goes_bad_during_the_run_is_named_without_a_workers_traceback(
    command, people, monkeypatch
):
    shutil.copytree(people, "set")
    monkeypatch.setattr("torchreid_msga.data.manager.check_readable", lambda _: None)
    victim = sorted(Path("set/gallery").iterdir())[0]
    victim.write_bytes(b"")
    command(*training("set", "run", "data.workers", 1)).refuses(victim.name)
    assert saved("run")["epoch"] == 2


def test_an_empty_split_and_a_set_one_folder_too_deep_name_the_paths(command, people):
    shutil.copytree(people, "set")
    for path in Path("set/query").iterdir():
        path.unlink()
    command(*training("set")).refuses("set/query")
    Path("root/extra/Occluded_Duke/query").mkdir(parents=True)
    command(*training("root", "run", "-s", "occluded_duke")).refuses("root/Occluded_Duke")


def test_identity_numbers_with_gaps_train(command, people):
    shutil.copytree(people, "set")
    for path in sorted(Path("set/train").iterdir()):
        path.rename(path.with_name(f"{500 + 7 * int(path.name[:4]):04}{path.name[4:]}"))
    command(*training("set")).succeeds()
    assert len(saved("run")["state_dict"]["classifier.weight"]) == 10


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_loss_that_stays_non_finite_stops_and_keeps_the_last_good_checkpoint(command, people, precision):
    command(*training(people, "run", "train.max_epoch", 1)).succeeds()
    before = {path: path.read_bytes() for path in Path("run/model").iterdir()}
    words = ("model.resume", "auto", "train.lr", 1e30, "train.max_epoch", 4, "train.precision", precision)
    outcome = command(*training(people, "run", *words, "train.warmup_epochs", 0)).refuses(
        "not finite", "train.lr"
    )
    assert all(path.read_bytes() == contents for path, contents in before.items())
    assert "** Results **" not in outcome.out
    for path in Path("run/model").glob("model.pth.tar-*"):
        assert all(x.isfinite().all() for x in saved("run", path.name[-1])["state_dict"].values())


def test_testing_without_weights_says_so(command, people):
    out = command("test", *training(people)[1:]).succeeds().out
    assert "has had no ReID training" in out


def test_a_checkpoint_of_another_model_is_refused(command, people, trained_run):
    checkpoint = trained_run / "model/model.pth.tar-2"
    command(*scoring(people, checkpoint, "model.name", "resnet18")).refuses("msga_vit_tiny")
    for key, value in (("msga.heads", 4), ("msga.literal", True), ("msga.stride", 12), ("msga.layers", 2)):
        command(*scoring(people, checkpoint, key, value)).refuses(key)


def test_a_flag_that_stands_twice_drops_no_data_set(command, capsys):
    with pytest.raises(SystemExit):
        command("train", "-s", "a=one", "train.lr", 1, "-s", "b=two")
    assert "give -s only once" in capsys.readouterr().err
