"""The command line: flags and config in, one library call out."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from .. import distributed
from ..errors import explained
from ..log import printed
from . import data, inference, report, tracks, train


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Bad input prints one message and no traceback."""
    parser = argparse.ArgumentParser(
        prog="torchreid-msga", description="Occluded person re-identification inside torchreid."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('torchreid-msga')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in (train, data, inference, tracks, report):
        module.add_commands(commands)
    args, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(args, "words") or any(word.startswith("--") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # KEY VALUE words on both sides of a flag
        args.words += rest

    try:
        with printed():
            args.run(args)
    except KeyboardInterrupt:
        return _fail("Interrupted. What was saved is kept.", status=130)
    except Exception as error:
        if (message := explained(error)) is None:
            raise
        return _fail(message)
    distributed.stop()
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
