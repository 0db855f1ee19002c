"""The one exception that stands for bad input, and the check for misspelt names."""

import difflib
import re
from collections.abc import Iterable


class UserError(ValueError):
    """Input that the user can mend. The message names the file or key, and the remedy.

    The command line prints it without a traceback and exits with a non-zero status.
    """


def check_name(kind: str, name: str, valid: Iterable[str]) -> None:
    """Raise, naming the nearest valid `kind` ("model", "data set", ...), unless `name` is one."""
    names = sorted(valid)
    if name not in names:
        nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0)[0]
        choices = f" Choose from: {', '.join(names)}." if len(names) <= 12 else ""
        raise UserError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'?{choices}")


def is_out_of_memory(error: BaseException) -> bool:
    """torch, OpenCV and ONNX Runtime report a failed allocation only in the text of a general error."""
    words = "out of memory|allocate memory|bad_alloc|Failed to allocate"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error)))


def explained(error: BaseException) -> str | None:
    """The one message for an error that is no fault of the program's, or None."""
    if isinstance(error, UserError | OSError):
        return str(error)
    if is_out_of_memory(error):
        return (
            f"{'The GPU' if 'CUDA' in str(error) else 'This machine'} ran out of memory. Lower the batch "
            "size or the image size, or in training set train.grad_checkpointing True."
        )
    return None
