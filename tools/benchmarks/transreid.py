"""Training and extraction from JPEG files beside TransReID: ViT-B, stride 12, as many images a step.

Its loader, model, loss and optimiser come from the checkout, under its own mixed precision on a GPU.
"""

import collections.abc
import contextlib
import importlib
import io
import sys
from itertools import islice
from types import SimpleNamespace
from typing import Any

import torch

from . import Counted, Options, Row, _runs
from ._drawn import drawn_market


def build(options: Options) -> SimpleNamespace:
    assert options.transreid
    sys.modules["torch._six"] = SimpleNamespace(container_abcs=collections.abc)  # type: ignore[assignment]
    if options.device == "cpu":
        torch.Tensor.cuda = lambda self, *_, **__: self  # type: ignore[method-assign]
    config, datasets, model, loss, solver = map(
        importlib.import_module, ("config", "datasets", "model", "loss", "solver")
    )
    batch, _, size = _runs.sizes(options)
    cfg = config.cfg
    cfg.merge_from_file(options.transreid / "configs/Market/vit_transreid_stride.yml")
    cfg.MODEL.PRETRAIN_CHOICE, cfg.DATASETS.ROOT_DIR = "none", str(drawn_market(options))
    cfg.INPUT.SIZE_TRAIN = cfg.INPUT.SIZE_TEST = list(size)
    cfg.SOLVER.IMS_PER_BATCH = cfg.TEST.IMS_PER_BATCH = batch
    cfg.DATALOADER.NUM_WORKERS = _runs.workers(options)
    torch.backends.cudnn.benchmark = True
    with contextlib.redirect_stdout(io.StringIO()):
        train, _, test, _, classes, cameras, views = datasets.make_dataloader(cfg)
        network = model.make_model(cfg, classes, cameras, views).to(options.device)
        criterion, centres = loss.make_loss(cfg, classes)
    optimizer = solver.make_optimizer(cfg, network, centres)[0]
    return SimpleNamespace(train=train, test=test, model=network, loss=criterion, optimizer=optimizer)


def training(options: Options) -> Counted:
    peer, (batch_size, steps, _) = build(options), _runs.sizes(options)
    batches, on_gpu = _runs.forever(peer.train), options.device != "cpu"
    scaler = torch.amp.GradScaler(enabled=on_gpu)

    def step(batch: Any) -> float:
        images, pids, cameras, views = (part.to(options.device) for part in batch)
        peer.optimizer.zero_grad()
        with torch.autocast("cuda", enabled=on_gpu):
            loss = peer.loss(*peer.model(images, pids, cameras, views), pids, cameras)
        scaler.scale(loss).backward()
        scaler.step(peer.optimizer)
        scaler.update()
        return loss.item()  # its loop reads the loss in every step

    return Counted(lambda: list(map(step, islice(batches, steps))), steps * batch_size).warmed_up()


def extraction(options: Options) -> Counted:
    """It extracts in float32."""
    peer, (batch_size, steps, _) = build(options), _runs.sizes(options)
    batches, model = _runs.forever(peer.test), peer.model.eval()

    @torch.no_grad()
    def embed(batch: Any) -> torch.Tensor:
        images, cameras, views = (batch[i].to(options.device) for i in (0, 3, 4))
        return model(images, None, cameras, views).cpu()

    return Counted(
        lambda: torch.cat(list(map(embed, islice(batches, steps)))), steps * batch_size
    ).warmed_up()


ROWS = [
    Row(name, "TransReID", "2x on a GPU", ours, peer, tolerance=None, checkout="transreid")
    for name, ours, peer in (("train", _runs.training, training), ("extract", _runs.extraction, extraction))
]
