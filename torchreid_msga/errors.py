"""The one exception that stands for bad input, and the check for misspelt names."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Input that the user can mend. The message names the file or key, and the remedy.

    The command line prints it without a traceback and exits with a non-zero status.
    """


def check_name(kind: str, name: str, valid: Iterable[str]) -> None:
    """Raise, naming the nearest valid `kind` ("model", "data set", ...), unless `name` is one."""
    names = sorted(valid)
    if name not in names:
        nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0)[0]
        choices = f" Choose from: {', '.join(names)}." if len(names) <= 12 else ""
        raise UserError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'?{choices}")
