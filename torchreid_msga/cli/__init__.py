"""The command line: flags and config in, one library call out."""

import argparse
import sys
from collections.abc import Sequence

import torch

from .. import distributed
from ..errors import UserError
from . import data, inference, report, train


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Bad input prints one message and no traceback."""
    parser = argparse.ArgumentParser(
        prog="torchreid-msga", description="Occluded person re-identification inside torchreid."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in (train, data, inference, report):
        module.add_commands(commands)
    args, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(args, "words") or any(word.startswith("--") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # KEY VALUE words on both sides of a flag
        args.words += rest

    try:
        args.run(args)
    except (UserError, OSError) as error:
        return _fail(str(error))
    except torch.OutOfMemoryError:
        return _fail("The GPU ran out of memory. Lower the batch size, or set train.grad_checkpointing True.")
    except KeyboardInterrupt:
        return _fail("Interrupted. What was saved is kept.", status=130)
    distributed.stop()
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
