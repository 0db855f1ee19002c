"""The files of one run in `data.save_dir`, and the rule that no run overwrites another's."""

import hashlib
import json
import logging
import re
from itertools import count
from pathlib import Path
from typing import Any

from .. import distributed
from ..checkpoint import Checkpoint, Damaged, save_file
from ..errors import UserError
from ..files import SIGNATURE, Kind, check_replaceable, is_ours, write_text

log = logging.getLogger(__name__)

BEST = "model-best.pth.tar"


def _json_of(*keys: str) -> Any:
    """Recognises a JSON list or object whose every entry has these keys."""

    def recognises(path: Path) -> bool:
        content = json.loads(path.read_bytes())
        return all(
            entry.keys() >= set(keys)
            for entry in (content.values() if isinstance(content, dict) else content)
        )

    return recognises


def _signed(text: str) -> str:
    return f"# {SIGNATURE}: {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}\n{text}"


def _is_unedited(path: Path) -> bool:
    text = path.read_text(encoding="utf-8")
    return text == _signed(text.partition("\n")[2])


SETTINGS = Kind("a run's settings", _is_unedited)
JSON_FILES = {
    "history.json": Kind("a run's history", _json_of("epoch", "images")),
    "results.json": Kind("a run's results", _json_of("mAP", "mINP", "unmatched_queries")),
}


def epoch_files(save_dir: str | Path) -> dict[int, Path]:
    """A run's `model/model.pth.tar-N` files by N, oldest first."""
    matches = (
        (re.fullmatch(r"model\.pth\.tar-(\d+)", path.name), path) for path in Path(save_dir).glob("model/*")
    )
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def newest_checkpoint(save_dir: str | Path, *, set_aside: bool) -> Checkpoint | None:
    """The newest that is not damaged. With `set_aside`, those that are get another name, to make room."""
    damaged: dict[Path, Damaged] = {}
    for path in reversed(epoch_files(save_dir).values()):
        try:
            checkpoint = Checkpoint.read(path)
        except Damaged as error:
            damaged[path] = error
            continue
        for bad in damaged:
            log.warning(f"{bad} is damaged, so the run is taken up from {path.name}")
        distributed.gather_lists([])  # every rank has seen the same files
        for bad in damaged if set_aside and distributed.is_writer() else ():
            bad.rename(
                next(new for n in count(1) if not (new := bad.with_name(f"{bad.name}.damaged-{n}")).exists())
            )
        distributed.gather_lists([])
        return checkpoint
    if damaged:
        raise next(iter(damaged.values()))
    return None


def check_free(save_dir: str | Path, resumed: Path | None) -> None:
    """Raise unless `save_dir` holds no checkpoints, or its newest is the one that this run continues."""
    best = Path(save_dir, "model", BEST)
    existing = list(epoch_files(save_dir).values()) or ([best] if best.exists() else [])
    if existing and not (resumed and resumed.exists() and resumed.samefile(existing[-1])):
        raise UserError(
            f"{save_dir} already holds the checkpoints of a run, up to {existing[-1].name}. "
            "Continue that run with model.resume auto, or choose another data.save_dir."
        )


class RunFolder:
    """Only one rank writes. `newest` is the checkpoint that this run last read or wrote."""

    def __init__(self, path: str | Path, keep: int = 3, newest: Path | None = None) -> None:
        self.path, self.keep, self.newest = Path(path), keep, newest
        self.best = self.path / "model" / BEST

    def check_replaceable(self, *names: str) -> None:
        """Find out now, and not after the work, whether these JSON files can be written."""
        for name in names:
            check_replaceable(self.path / name, JSON_FILES[name])

    def best_score(self) -> tuple[float, float]:
        """The validation mAP and epoch of model-best. Of equal scores the later wins."""
        history = Checkpoint.read(self.best).history if self.best.exists() else []
        return (history[-1].get("val_mAP", -1.0), history[-1]["epoch"]) if history else (-1.0, 0)

    def save_epoch(self, contents: dict[str, Any]) -> None:
        """Write the epoch's checkpoint and, once it is safe, delete the oldest."""
        if not distributed.is_writer():
            return
        check_free(self.path, self.newest)  # another run may have started here meanwhile
        path = self.path / "model" / f"model.pth.tar-{contents['epoch']}"
        if path.exists():  # the one that this run resumed from
            return
        save_file(contents, path)
        self.newest = path
        log.info(f'Checkpoint saved to "{path}"')
        for old in list(epoch_files(self.path).values())[: -self.keep]:
            old.unlink()

    def save_best(self, contents: dict[str, Any]) -> None:
        if distributed.is_writer():
            save_file(contents, self.best)
            log.info(f'Best so far, saved to "{self.best}"')

    def save_settings(self, text: str, *, replace: bool, given: Path | None = None) -> None:
        """As config.yaml, or as config-2.yaml and so on where the user has written, edited or `given` that.

        Until a run has saved a checkpoint the folder may be another's, so it may not `replace` any settings.
        """
        for number in count(1) if distributed.is_writer() else ():
            path = self.path / f"config{f'-{number}' * (number > 1)}.yaml"
            if ours := is_ours(path, SETTINGS):
                if not replace or path.read_text(encoding="utf-8") == _signed(text):
                    return
                ours = not (given and given.exists() and path.samefile(given))
            if ours or not path.exists():
                return write_text(path, SETTINGS, _signed(text))

    def write_json(self, name: str, data: Any) -> None:
        if distributed.is_writer():
            write_text(self.path / name, JSON_FILES[name], json.dumps(data, indent=2) + "\n")

    def finished_epochs(self) -> int:
        """How many epochs the run had when it last ended with its final test."""
        path = self.path / "history.json"
        history = json.loads(path.read_bytes()) if is_ours(path, JSON_FILES[path.name]) else []
        return history[-1]["epoch"] if history and history[-1].get("finished") else 0
