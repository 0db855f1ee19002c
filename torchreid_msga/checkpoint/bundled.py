"""The trained models in the package, and finding a checkpoint by its name or path."""

from pathlib import Path

from ..errors import UserError

FOLDER = Path(__file__).with_name("weights")
BUNDLED = sorted(file.stem for file in FOLDER.glob("*.safetensors"))


def reference(checkpoint: str | Path) -> Path:
    """What finds it again from any folder: a bundled model's bare name, or an absolute path."""
    return Path(checkpoint) if str(checkpoint) in BUNDLED else Path(checkpoint).expanduser().absolute()


def file_of(checkpoint: str | Path) -> Path:
    """A bundled model's name always means that model. A file that is called so is `./NAME`."""
    if str(checkpoint) in BUNDLED:
        return FOLDER / f"{checkpoint}.safetensors"
    return Path(checkpoint).expanduser()


def existing(checkpoint: str | Path) -> Path:
    if not (file := file_of(checkpoint)).is_file():
        raise UserError(
            f"No checkpoint file at {file}. Check the path, e.g. log/model/model-best.pth.tar, or name a "
            f"bundled model: {', '.join(BUNDLED)}."
        )
    return file
