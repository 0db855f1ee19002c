"""Runs one side of a row in a process of its own, so that its time and peak memory are its alone."""

import importlib
import multiprocessing
import re
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from . import Counted, Options, Row, Skip, Work

MOST_RUNS = 5
ENOUGH_SECONDS = 15  # no further run starts after this long


def measure(topic: str, row: Row, side: str, options: Options) -> tuple[dict[str, Any], Any]:
    """Return the figures of "ours" or "peer", or why it was "skipped" or "failed", and its result."""
    checkout = None
    if side == "peer" and row.checkout and not (checkout := getattr(options, row.checkout)):
        return {"skipped": f"(the baseline is missing: pass --{row.checkout} PATH)"}, None
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_run_side, topic, row.name, side, options, checkout).result()
        except Skip as reason:
            return {"skipped": f"({reason})"}, None
        except Exception as error:  # running out of memory, say, must not cost the other rows
            traceback.print_exc()
            return {"failed": f"({type(error).__name__}: {error})"}, None


def _run_side(
    topic: str, name: str, side: str, options: Options, checkout: Path | None
) -> tuple[dict[str, float], Any]:
    if checkout:
        sys.path.insert(0, str(checkout))
    row = next(row for row in importlib.import_module(topic).ROWS if row.name == name)
    torch.manual_seed(0)
    return _time(getattr(row, side)(options), torch.device(options.device))


def _time(work: Work, device: torch.device) -> tuple[dict[str, float], Any]:
    """Return the quickest run's seconds; the peak memory, whole and beyond the set-up's; and the result."""
    on_gpu, on_linux = device.type == "cuda", sys.platform == "linux"
    if on_linux:
        Path("/proc/self/clear_refs").write_text("5")  # forget the set-up's peak
        before = _peak_resident_mb()
    if on_gpu:
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS:
        result = None  # the last run's result is no part of this run's peak
        start = time.perf_counter()
        result = work()
        if on_gpu:
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    figures = {"seconds": min(times)}
    if isinstance(work, Counted):
        figures |= {"ms_per_image": 1000 * min(times) / work.images, **work.figures}
    if on_linux:
        peak = _peak_resident_mb()
        figures |= {"peak_mb": peak, "added_mb": peak - before}
    if on_gpu:
        figures["gpu_peak_mb"] = torch.cuda.max_memory_allocated(device) / 1e6
    return figures, result.detach().float().cpu().numpy() if isinstance(result, torch.Tensor) else result


def _peak_resident_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
