"""Choosing a device that can really run a model."""

import torch

from ..errors import UserError

_OLD_CARDS = (
    "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
)


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """`device`, or by default the GPU if there is one."""
    try:
        picked = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise UserError(f"Unknown device '{device}'. Use cpu, cuda or cuda:N.") from error
    backend = getattr(torch, picked.type, None)
    count = backend.device_count() if hasattr(backend, "device_count") and backend.is_available() else 0  # type: ignore[union-attr]
    if (picked.index or 0) >= count:
        raise UserError(f"Device '{device}' is not available on this machine. Use cpu, or leave it out.")
    if picked.type == "cuda":
        check_kernels(picked)
    return picked


def check_kernels(device: torch.device) -> None:
    """Refuse a card that is older than any that this build of torch has code for."""
    built = [
        name.split("_")[1].rstrip("af")
        for name in torch.cuda.get_arch_list()
        if name.startswith(("sm_", "compute_"))
    ]
    major, minor = torch.cuda.get_device_capability(device)
    if built and 10 * major + minor < min(map(int, built)):
        raise UserError(
            f"This build of torch has no kernels for the {torch.cuda.get_device_name(device)} "
            f"(sm_{major}{minor}). The CUDA 12.6 wheels have: {_OLD_CARDS}. Or use the CPU, with --device "
            "cpu or use_gpu False."
        )


def has_bf16(device: torch.device) -> bool:
    """Whether `device` has bfloat16 instructions. Without them that type is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
