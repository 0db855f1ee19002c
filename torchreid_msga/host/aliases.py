"""Gives PyPI's torchreid, whose modules are `torchreid.reid.*`, the module names of upstream's."""

import sys
import warnings


def alias_modules() -> None:
    """Import torchreid so that `from torchreid.utils import x` works on both distributions."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cython evaluation")  # we bring our own ranker
        import torchreid  # noqa: F401

    for name, module in list(sys.modules.items()):
        if name.startswith("torchreid.reid."):
            sys.modules.setdefault(name.replace(".reid.", ".", 1), module)
