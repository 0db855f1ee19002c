"""From settings to data manager, model, optimiser and engine. `train`, `test` and main.py all build here."""

import time
from contextlib import closing, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchreid.utils import compute_model_complexity, set_random_seed

from . import distributed
from .config import DEFAULTS, Config, as_yaml, resolve
from .data.manager import MSGADataManager
from .engine.engine import MSGAEngine
from .engine.evaluation import Evaluation
from .engine.losses import Objective
from .engine.optimizer import Schedule, build_optimizer
from .engine.run_folder import RunFolder, check_free
from .engine.starting_weights import read_starting_weights
from .engine.weights import build_model, load_weights
from .errors import UserError
from .log import Log
from .models import MSGAReID

MODEL_KEYS = (
    "depth",
    "stride",
    "layers",
    "heads",
    "literal",
    "aggregation",
    "parts",
    "part_graph",
    "logit_scale",
    "camera_weight",
    "camera_dropout",
    "drop_path",
)


class Experiment:
    """One run. `given` holds the settings that differ from the defaults, by dotted key.

    Each part is built when it is first asked for.
    """

    def __init__(self, given: Config, defaults: Config = DEFAULTS) -> None:
        self.config, self.checkpoint = resolve(given, defaults)
        self.config["use_gpu"] &= torch.cuda.is_available()
        self.testing: bool = self.config["test.evaluate"]
        self.resuming = bool(self.config["model.resume"])
        self.save_dir = Path(self.config["data.save_dir"])
        self.title = f"{self.config['model.name']} on {', '.join(self.config['data.targets'])}"
        self.notes: list[str] = []  # shown with every score
        if self.testing and self.checkpoint is None:
            self.notes.append("no model.load_weights was given, so this model has had no ReID training")
        if not self.testing:
            check_free(self.save_dir, self.checkpoint.path if self.checkpoint and self.resuming else None)
        distributed.start(self.config["use_gpu"])

    def _take(self, section: str, *names: str) -> dict[str, Any]:
        return {name: self.config[f"{section}.{name}"] for name in names}

    @cached_property
    def datamanager(self) -> MSGADataManager:
        config = self.config
        if config["data.type"] != "image":
            raise UserError("data.type video needs torchreid's own engine. Use `run PATH/scripts/main.py`.")
        return MSGADataManager(
            **self._take("data", "root", "sources", "targets", "height", "width", "transforms", "k_tfm"),
            **self._take("data", "norm_mean", "norm_std", "split_id", "combineall", "load_train_targets"),
            **self._take("data", "workers", "validation"),
            **self._take("sampler", "train_sampler", "num_instances", "num_cams", "num_datasets"),
            **self._take("msga", "three_views", "erase_area", "crop_area"),
            **self._take("msga", "occluded", "partial", "occluders_without"),
            use_gpu=config["use_gpu"],
            batch_size_train=config["train.batch_size"],
            batch_size_test=config["test.batch_size"],
            small_epochs=round(config["train.small_share"] * config["train.max_epoch"]),
            seed=config["train.seed"],
            test_only=self.testing,
            cameras=self.checkpoint.cameras if self.checkpoint and self.testing else None,
            cuhk03_labeled=config["cuhk03.labeled_images"],
            cuhk03_classic_split=config["cuhk03.classic_split"],
            market1501_500k=config["market1501.use_500k_distractors"],
        )

    @cached_property
    def model(self) -> nn.Module:
        config, data, checkpoint = self.config, self.datamanager, self.checkpoint
        options = self._take("msga", *MODEL_KEYS, *["backbone"] * bool(config["msga.backbone"]))
        if checkpoint:
            options["conv_stem"] = checkpoint.options.get("conv_stem", False)
        elif path := config["msga.backbone_weights"]:
            options["weights"] = read_starting_weights(path)
            print(f'Starting the backbone from "{path}"')
        model = build_model(
            config["model.name"],
            max(1, data.num_train_pids),
            loss=config["loss.name"],
            pretrained=config["model.pretrained"] and checkpoint is None,
            image_size=(data.height, data.width),
            num_cameras=len(data.cameras),
            **options,
        )
        if isinstance(model, MSGAReID):
            model.set_grad_checkpointing(config["train.grad_checkpointing"])
        if checkpoint and not self.resuming:
            same_people = checkpoint.fingerprint in (None, data.fingerprint)
            whole = load_weights(
                model, checkpoint, name=config["model.name"], cameras=data.cameras, classifier=same_people
            )
            print(f'Loaded weights from "{checkpoint.path}"')
            if not whole and not self.testing:
                print(f"Adapted the classifier: it starts afresh for these {data.num_train_pids} identities")
        return model.to(data.device)

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        config = self.config
        return build_optimizer(
            self.model,
            **self._take("train", "optim", "lr", "weight_decay", "base_lr_mult", "layer_decay"),
            **self._take("sgd", "momentum", "dampening", "nesterov"),
            alpha=config["rmsprop.alpha"],
            betas=(config["adam.beta1"], config["adam.beta2"]),
            new_layers=config["train.new_layers"] if config["train.staged_lr"] else None,
        )

    @cached_property
    def scheduler(self) -> Schedule:
        options = self._take("train", "max_epoch", "warmup_epochs", "stepsize", "gamma")
        return Schedule(self.optimizer, self.config["train.lr_scheduler"], **options)

    @cached_property
    def engine(self) -> MSGAEngine:
        config = self.config
        objective = Objective(
            config["loss.name"],
            **self._take("loss.triplet", "weight_t", "weight_x", "contrastive"),
            margin=None if config["loss.triplet.soft_margin"] else config["loss.triplet.margin"],
            label_smooth=config["loss.softmax.label_smooth"],
            logit_margin=config["loss.softmax.margin"],
        )
        for splits in self.datamanager.splits.values():
            splits.notes += self.notes
        engine = MSGAEngine(
            self.datamanager,
            self.model,
            self.optimizer,
            self.scheduler,
            objective=objective,
            precision=config["train.precision"],
            compile={"true": True, "false": False}.get(config["train.compile"]),
            keep=config["train.keep_checkpoints"],
            model_name=config["model.name"],
            config=config,
            on_test=self._write_report if config["test.report"] else None,
        )
        if self.checkpoint and self.resuming:
            engine.resume(self.checkpoint)
        if not self.testing and engine.resumed_epoch < config["train.max_epoch"]:
            RunFolder(self.save_dir).write_text("config.yaml", as_yaml(config))
        return engine

    def _write_report(self, engine: MSGAEngine, evaluations: list[Evaluation]) -> None:
        from .report import write_report

        page = write_report(
            self.save_dir,
            evaluations,
            runtime=engine.runtime,
            preprocessing=self.datamanager.preprocessing,
            views=self.datamanager.views,
            hiding=self.datamanager.hiding,
            history=self.checkpoint.history if self.checkpoint and self.testing else engine.history,
            title=self.title,
        )
        print(f'Report saved to "{page}"')

    def run(self) -> dict[str, dict[str, Any]]:
        """Do what main.py does, with its log file. Returns what results.json holds."""
        config = self.config
        set_random_seed(config["train.seed"])
        name = ("test.log" if self.testing else "train.log") + time.strftime("-%Y-%m-%d-%H-%M-%S")
        with closing(Log(self.save_dir / name)) as log, redirect_stdout(log):  # type: ignore[type-var]
            print(f"Show configuration\n{as_yaml(config)}")
            data = self.datamanager
            device = (
                torch.cuda.get_device_name() if data.use_gpu else f"CPU, {torch.get_num_threads()} threads"
            )
            print(f"torch {torch.__version__} on {device}; {distributed.world_size()} process(es)")
            torch.backends.cudnn.benchmark = True
            print(f"Building model: {config['model.name']}")
            params, flops = compute_model_complexity(self.model, (1, 3, data.height, data.width))
            print(f"Model complexity: params={params:,} flops={flops:,}")
            self.engine.run(
                **self._take(
                    "train", "max_epoch", "start_epoch", "fixbase_epoch", "open_layers", "print_freq"
                ),
                **self._take("test", "start_eval", "eval_freq", "dist_metric", "normalize_feature", "ranks"),
                **self._take("test", "visrank", "visrank_topk", "rerank"),
                save_dir=str(self.save_dir),
                test_only=self.testing,
                use_metric_cuhk03=config["cuhk03.use_metric_cuhk03"],
            )
        return self.engine.results
