"""One run of training or testing."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing, redirect_stdout
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torchreid.utils import compute_model_complexity, set_random_seed

from .. import distributed
from ..checkpoint import build_model, load_weights
from ..checkpoint.starting_weights import read_starting_weights
from ..config import DEFAULTS, Config, Rule, as_yaml, keys_with
from ..data.manager import MSGADataManager
from ..data.transforms.views import Augmentation
from ..engine.distillation import Distillation
from ..engine.evaluation import Evaluation
from ..engine.losses import Objective
from ..engine.optimizer import Schedule, build_optimizer
from ..engine.run_folder import check_free
from ..errors import UserError
from ..inference import Extractor
from ..log import Log, printed
from ..models import ReIDModel
from ..report.run_report import check_report, write_report
from ..runtime import Runtime, pick_device
from .engine import MSGAEngine
from .settings import resolve

log = logging.getLogger(__name__)

SWITCH = {"true": True, "false": False, "auto": None}


class Experiment:
    """`given` holds the settings that differ from the defaults, by dotted key, some from `config_file`.

    Each part is built when it is first asked for.
    """

    def __init__(self, given: Config, defaults: Config = DEFAULTS, config_file: str = "") -> None:
        self.use_gpu = bool(given.get("use_gpu", True)) and torch.cuda.is_available()
        distributed.start(self.use_gpu)
        pick_device("cuda" if self.use_gpu else "cpu")
        self.config, self.checkpoint = resolve(given, defaults)
        self.config_file = Path(config_file).expanduser() if config_file else None
        self.testing: bool = self.config["test.evaluate"]
        self.resumed = self.checkpoint if self.config["model.resume"] else None
        self.save_dir = Path(self.config["data.save_dir"])
        self.title = f"{self.config['model.name']} on {', '.join(self.config['data.targets'])}"
        self.notes: list[str] = []  # shown with every score
        if self.testing and self.checkpoint is None:
            self.notes.append("no model.load_weights was given, so this model has had no ReID training")
        if not self.testing:
            check_free(self.save_dir, self.resumed.path if self.resumed else None)
        if self.config["test.report"]:
            check_report(self.save_dir, self.config["data.targets"])

    def _take(self, section: str, *names: str) -> dict[str, Any]:
        return {name: self.config[f"{section}.{name}"] for name in names}

    @cached_property
    def datamanager(self) -> MSGADataManager:
        config, checkpoint, resumed = self.config, self.checkpoint, self.resumed
        same_share = resumed and resumed.config.get("data.validation") == config["data.validation"]
        if config["data.type"] != "image":
            raise UserError("data.type video needs torchreid's own engine. Use `run PATH/scripts/main.py`.")
        return MSGADataManager(
            **self._take("data", "root", "sources", "targets", "height", "width", "transforms", "k_tfm"),
            **self._take("data", "norm_mean", "norm_std", "split_id", "combineall", "load_train_targets"),
            **self._take("data", "workers", "validation", "validation_sets", "sets"),
            **self._take("sampler", "train_sampler", "num_instances", "num_cams", "num_datasets"),
            **self._take("msga", *(field.name for field in fields(Augmentation))),
            use_gpu=self.use_gpu,
            batch_size_train=config["train.batch_size"],
            batch_size_test=config["test.batch_size"],
            small_epochs=round(config["train.small_share"] * config["train.max_epoch"]),
            seed=config["train.seed"],
            test_only=self.testing,
            cameras=checkpoint.cameras if checkpoint and self.testing else None,
            trained=checkpoint.trained if checkpoint else None,
            num_classes=resumed.num_classes if resumed and same_share else None,
            cuhk03_labeled=config["cuhk03.labeled_images"],
            cuhk03_classic_split=config["cuhk03.classic_split"],
            market1501_500k=config["market1501.use_500k_distractors"],
        )

    @cached_property
    def model(self) -> ReIDModel:
        data = self.datamanager
        return self.build_model(max(1, data.num_train_pids), data.cameras, data.fingerprint, data.device)

    def build_model(
        self, num_classes: int, cameras: Sequence, people: str | None, device: torch.device
    ) -> ReIDModel:
        """With its starting weights. `people` is the training data's fingerprint."""
        config, checkpoint = self.config, self.checkpoint
        options = {key.removeprefix("msga."): config[key] for key in keys_with(Rule.OPTION, Rule.FIXED)}
        if checkpoint:
            options["conv_stem"] = checkpoint.options.get("conv_stem", False)
        elif path := config["msga.backbone_weights"]:
            options["weights"] = read_starting_weights(path)
            log.info(f'Starting the backbone from "{path}"')
        model = build_model(
            config["model.name"],
            num_classes,
            loss=config["loss.name"],
            pretrained=config["model.pretrained"] and checkpoint is None,
            image_size=(config["data.height"], config["data.width"]),
            num_cameras=len(cameras),
            **options,
        )
        if checkpoint and not self.resumed:
            whole = load_weights(
                model, checkpoint, cameras=cameras, classifier=checkpoint.data_fingerprint in (None, people)
            )
            log.info(f'Loaded weights from "{checkpoint.path}"')
            if not whole and not self.testing:
                log.info(f"Adapted the classifier: it starts afresh for these {num_classes} identities")
        model.network.to(device)
        return model

    @cached_property
    def distillation(self) -> Distillation | None:
        teacher, weight = self._take("loss.distillation", "teacher", "weight").values()
        if self.testing or not teacher:
            return None
        data = self.datamanager
        student = Runtime(self.model, data.device, compile=False)
        network = Extractor(teacher, data.device, precision=self.config["train.precision"]).network
        return Distillation(network, weight, student, data.preprocessing)

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        config = self.config
        return build_optimizer(
            self.model.network,
            **self._take("train", "optim", "lr", "weight_decay", "base_lr_mult", "layer_decay"),
            **self._take("sgd", "momentum", "dampening", "nesterov"),
            alpha=config["rmsprop.alpha"],
            betas=(config["adam.beta1"], config["adam.beta2"]),
            new_layers=config["train.new_layers"] if config["train.staged_lr"] else None,
            extra=self.distillation.projection if self.distillation else None,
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
            distillation=self.distillation,
            precision=config["train.precision"],
            compile=SWITCH[config["train.compile"]],
            grad_checkpointing=SWITCH[config["train.grad_checkpointing"]],
            **self._take("train", "average_epochs", "start_share"),
            keep=config["train.keep_checkpoints"],
            config=config,
            config_file=self.config_file,
            score_first=self.checkpoint is not None,
            on_test=self._write_report if config["test.report"] else None,
        )
        if self.resumed:
            engine.resume(self.resumed)
        return engine

    def _write_report(self, engine: MSGAEngine, evaluations: list[Evaluation]) -> None:
        page = write_report(
            self.save_dir,
            evaluations,
            runtime=engine.runtime,
            preprocessing=self.datamanager.preprocessing,
            views=self.datamanager.views,
            history=self.checkpoint.history if self.checkpoint and self.testing else engine.history,
            title=self.title,
            results=engine.results,
        )
        log.info(f'Report saved to "{page}"')

    def run(self) -> dict[str, dict[str, Any]]:
        """Do what main.py does, with its log file. Returns what results.json holds."""
        config = self.config
        set_random_seed(config["train.seed"])
        name = ("test.log" if self.testing else "train.log") + time.strftime("-%Y-%m-%d-%H-%M-%S")
        with closing(Log(self.save_dir / name)) as file, redirect_stdout(file), printed():  # type: ignore[type-var]
            log.info(f"Show configuration\n{as_yaml(config)}")
            data = self.datamanager
            device = (
                torch.cuda.get_device_name() if data.use_gpu else f"CPU, {torch.get_num_threads()} threads"
            )
            log.info(f"torch {torch.__version__} on {device}; {distributed.world_size()} process(es)")
            torch.backends.cudnn.benchmark = True
            log.info(f"Building model: {config['model.name']}")
            params, flops = compute_model_complexity(self.model.network, (1, 3, data.height, data.width))
            log.info(f"Model complexity: params={params:,} flops={flops:,}")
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
