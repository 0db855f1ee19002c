"""What pages and tables call files and models."""

from collections.abc import Sequence
from pathlib import Path

from ..checkpoint import Checkpoint
from ..errors import UserError


def short_name(path: str | Path, parts: int = 1) -> str:
    """A relative path as it is.

    An absolute one would give away the user's folders, so only its last `parts`.
    """
    path = Path(path)
    return str(Path(*path.parts[1:][-parts:]) if path.is_absolute() else path)


def model_labels(paths: Sequence[str | Path]) -> list[str]:
    """Short names, as long as it takes to tell the files apart."""
    for parts in range(1, 2 + max(len(Path(path).parts) for path in paths)):
        if len(set(labels := [short_name(path, parts) for path in paths])) == len(set(map(Path, paths))):
            break
    return labels


def model_names(paths: Sequence[str | Path], names: Sequence[str]) -> list[str | None]:
    """For each file its model's name, from one name for each, or one or all for those that need one."""
    if len(names) == len(paths) or not names:
        return list(names) or [None] * len(paths)
    unnamed = [
        i
        for i, path in enumerate(paths)
        if Path(path).suffix != ".onnx" and not Checkpoint.read(path).model_name
    ]
    if not (unnamed and len(names) in (1, len(unnamed))):
        raise UserError(
            f"--model has {len(names)} names, but {len(unnamed)} of the checkpoints need one. "
            "Give one name for all of torchreid's own checkpoints, or one for each."
        )
    given = dict(zip(unnamed, list(names) * len(unnamed)))
    return [given.get(i) for i in range(len(paths))]
