"""A model on its device, in its precision, and compiled where that pays."""

import logging
from collections.abc import Callable
from typing import Any, get_args

import torch
from torch import Tensor, nn

from ..config.schema import Precision
from ..data.loaders import EvalLoader
from ..errors import check_name
from ..models import ReIDModel, as_reid_model
from ..models.interface import Outputs
from ..progress import progress
from .devices import has_bf16

log = logging.getLogger(__name__)

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def compile_or_eager(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as one compiled graph, or as it is, with a message, where compiling fails."""

    def entry(*args: Any) -> Any:
        return function(*args)

    entry.__code__ = entry.__code__.replace()  # Dynamo compiles one code object only eight times
    current = torch.compile(entry, fullgraph=True, dynamic=False)

    def call(*args: Any) -> Any:
        nonlocal current
        try:
            # The backward pass is compiled now too. Later, a failure could no longer be caught.
            with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
                return current(*args)
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
            log.warning(
                f"Cannot compile the model here, so it runs eagerly: {str(error).strip().splitlines()[0]}"
            )
            current = function
            return function(*args)

    return call


class Runtime:
    """Runs `model` on `device`.

    Args:
        precision: "fp32", "bf16" or "fp16". "auto" is bf16 on a GPU that has it, fp16 on an older
            one, and fp32 on a CPU. Under "auto" torchreid's own models are evaluated in fp32.
            "fastest" is "auto", but bf16 on a CPU that has it too.
        compile: whether to compile an MSGA model; by default, on a GPU.
    """

    def __init__(
        self,
        model: nn.Module | ReIDModel,
        device: torch.device,
        precision: str = "auto",
        compile: bool | None = None,
    ) -> None:
        check_name("train.precision", precision, get_args(Precision))
        self.model, self.device, on_gpu = as_reid_model(model), device, device.type == "cuda"
        self.network = self.model.network.to(device)
        automatic = torch.float16 if on_gpu else torch.float32
        if (on_gpu or precision == "fastest") and has_bf16(device):
            automatic = torch.bfloat16
        self.dtype = PRECISIONS.get(precision, automatic)
        self.eval_dtype = self.dtype if self.model.static or precision != "auto" else torch.float32
        if not on_gpu and self.dtype == torch.bfloat16:
            self.model.unfuse_attention()  # the CPU's fused kernel takes five times as long in bf16
        self.compiled = None
        if self.model.static and (on_gpu if compile is None else compile):
            self.compiled = compile_or_eager(self.model.encode)

    def autocast(self) -> torch.autocast:
        dtype = self.dtype if self.network.training else self.eval_dtype
        return torch.autocast(
            "cuda" if self.device.type == "cuda" else "cpu", dtype, enabled=dtype != torch.float32
        )

    def forward(self, images: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None) -> Outputs:
        """The model's outputs for normalised images."""
        with self.autocast():
            return self.model.outputs((self.compiled or self.model.encode)(images, cameras, draws))

    @torch.no_grad()
    def embed(self, images: Tensor, cameras: Tensor | None = None, batch_size: int = 0) -> Tensor:
        """Features [B, D] in float32. A compiled model gets a full `batch_size`, so as not to recompile."""
        count = len(images)
        if self.compiled and count < batch_size:
            rows = torch.arange(batch_size, device=images.device) % count
            images, cameras = images[rows], None if cameras is None else cameras[rows]
        return self.forward(images.contiguous(), cameras).embedding[:count].float()

    def extract(self, loader: EvalLoader) -> list[Tensor]:
        """The features of each of the loader's batches, on the device."""
        self.network.eval()
        batches = progress(loader, "Extracting", unit="batch")
        return [self.embed(batch["img"], batch["cameras"], loader.batch_size) for batch in batches]
