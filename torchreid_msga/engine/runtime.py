"""Where and how a model runs: device, precision and compilation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..data.loaders import EvalLoader
from ..errors import UserError, check_name
from ..models import MSGAReID
from ..models.parts import Edges
from ..progress import progress

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """`device`, or by default the GPU if there is one."""
    try:
        picked = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise UserError(f"Unknown device '{device}'. Use cpu, cuda or cuda:N.") from error
    if picked.type == "cuda" and (picked.index or 0) >= torch.cuda.device_count():
        raise UserError(f"Device '{device}' is not available on this machine. Use cpu, or leave it out.")
    return picked


def has_bf16(device: torch.device) -> bool:
    """Whether `device` has bfloat16 instructions. Without them that type is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def compile_or_eager(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as one compiled graph, or as it is, with a message, where compiling fails."""
    current = torch.compile(function, fullgraph=True, dynamic=False)

    def call(*args: Any) -> Any:
        nonlocal current
        try:
            return current(*args)
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
            print(f"Cannot compile the model here, so it runs eagerly: {str(error).strip().splitlines()[0]}")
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
        self, model: nn.Module, device: torch.device, precision: str = "auto", compile: bool | None = None
    ) -> None:
        check_name("train.precision", precision, ["auto", "fastest", *PRECISIONS])
        on_gpu, msga = device.type == "cuda", isinstance(model, MSGAReID)
        automatic = torch.float16 if on_gpu else torch.float32
        if (on_gpu or precision == "fastest") and has_bf16(device):
            automatic = torch.bfloat16
        self.dtype = PRECISIONS.get(precision, automatic)
        self.eval_dtype = self.dtype if msga or precision != "auto" else torch.float32
        self.model, self.device = model.to(device), device
        if isinstance(model, MSGAReID) and not on_gpu and self.dtype == torch.bfloat16:
            model.backbone.unfuse_attention()  # the CPU's fused kernel takes five times as long in bf16
        self.compiled = None
        if isinstance(model, MSGAReID) and (on_gpu if compile is None else compile):
            self.compiled = compile_or_eager(model.encode)

    def forward(self, images: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None) -> Any:
        """The model's outputs for normalised images. torchreid's own models get the images alone."""
        return self.outputs_and_edges(images, cameras, draws)[0]

    def outputs_and_edges(
        self, images: Tensor, cameras: Tensor | None, draws: Tensor | None
    ) -> tuple[Any, Edges | None]:
        """`forward`, and the logits of the part graph's edges if the model has one."""
        model = self.model
        dtype = self.dtype if model.training else self.eval_dtype
        with torch.autocast("cuda" if images.is_cuda else "cpu", dtype, enabled=dtype != torch.float32):
            if not isinstance(model, MSGAReID):
                return model(images), None
            feature, edges = (self.compiled or model.encode)(images, cameras, draws)
            return model.forward_head(feature), edges

    @torch.no_grad()
    def embed(self, images: Tensor, cameras: Tensor | None = None, batch_size: int = 0) -> Tensor:
        """Features [B, D] in float32. A compiled model gets a full `batch_size`, so as not to recompile."""
        count = len(images)
        if self.compiled and count < batch_size:
            rows = torch.arange(batch_size, device=images.device) % count
            images, cameras = images[rows], None if cameras is None else cameras[rows]
        return self.forward(images.contiguous(), cameras)[:count].float()

    def extract(self, loader: EvalLoader) -> list[Tensor]:
        """The features of each of the loader's batches, on the device."""
        self.model.eval()
        batches = progress(loader, "Extracting", unit="batch")
        return [self.embed(batch["img"], batch["cameras"], loader.batch_size) for batch in batches]
