"""Makes the calls of torchreid's scripts/main.py, in its order and by its names.

PyPI's torchreid lacks that script.
"""

import sys

# isort: split
from argparse import REMAINDER, ArgumentParser
from pathlib import Path

import torchreid
from default_config import get_default_config
from torchreid.utils import Logger, load_pretrained_weights, resume_from_checkpoint, set_random_seed


class Clips(torchreid.data.VideoDataset):
    """Each image of a `draw_dataset` folder, as a clip of two equal frames."""

    def __init__(self, root="", **options):
        def clips(split):
            return [
                ((str(p),) * 2, int(p.name[:4]) - 1, int(p.name[6]))
                for p in sorted(Path(root, split).iterdir())
            ]

        super().__init__(*map(clips, ("train", "query", "gallery")), **options)


def build_datamanager(cfg):
    options = {
        key: cfg.data[key]
        for key in ("root", "sources", "targets", "height", "width", "transforms", "workers")
    }
    options |= {key: cfg.sampler[key] for key in ("train_sampler", "num_instances")}
    options |= {
        "batch_size_train": cfg.train.batch_size,
        "batch_size_test": cfg.test.batch_size,
        "use_gpu": cfg.use_gpu,
    }
    if cfg.data.type == "video":
        torchreid.data.register_video_dataset("clips", Clips)
        return torchreid.data.VideoDataManager(seq_len=cfg.video.seq_len, **options)
    return torchreid.data.ImageDataManager(**options)


def build_engine(cfg, data, model, optimizer, scheduler):
    engine = {
        ("image", "softmax"): torchreid.engine.ImageSoftmaxEngine,
        ("image", "triplet"): torchreid.engine.ImageTripletEngine,
        ("video", "softmax"): torchreid.engine.VideoSoftmaxEngine,
        ("video", "triplet"): torchreid.engine.VideoTripletEngine,
    }[cfg.data.type, cfg.loss.name]
    return engine(data, model, optimizer=optimizer, scheduler=scheduler, use_gpu=cfg.use_gpu)


def main():
    parser = ArgumentParser()
    for flags in (["--config-file"], ["--root"], ["-s", "--sources"], ["-t", "--targets"], ["--transforms"]):
        parser.add_argument(*flags, nargs="+" if flags[-1].endswith("s") else None)
    parser.add_argument("words", nargs=REMAINDER)
    given, cfg = vars(parser.parse_args()), get_default_config()
    cfg.use_gpu = False
    if file := given.pop("config_file"):
        cfg.merge_from_file(file)
    words = given.pop("words")
    cfg.data.update({flag: value for flag, value in given.items() if value})
    cfg.merge_from_list(words)
    train, test = cfg.train, cfg.test

    set_random_seed(train.seed)
    sys.stdout = Logger(f"{cfg.data.save_dir}/{'test' if test.evaluate else 'train'}.log-0")
    print(cfg)
    data = build_datamanager(cfg)
    model = torchreid.models.build_model(
        name=cfg.model.name,
        num_classes=data.num_train_pids,
        loss=cfg.loss.name,
        pretrained=cfg.model.pretrained,
    )
    torchreid.utils.compute_model_complexity(model, (1, 3, cfg.data.height, cfg.data.width))
    if cfg.model.load_weights:
        load_pretrained_weights(model, cfg.model.load_weights)
    optimizer = torchreid.optim.build_optimizer(model, optim=train.optim, lr=train.lr)
    scheduler = torchreid.optim.build_lr_scheduler(optimizer, train.lr_scheduler, train.stepsize)
    if cfg.model.resume:
        train.start_epoch = resume_from_checkpoint(cfg.model.resume, model, optimizer, scheduler)
    build_engine(cfg, data, model, optimizer, scheduler).run(
        cfg.data.save_dir,
        **{key: train[key] for key in ("max_epoch", "start_epoch", "print_freq", "fixbase_epoch")},
        test_only=test.evaluate,
        normalize_feature=test.normalize_feature,
        ranks=test.ranks,
    )


if __name__ == "__main__":
    main()
