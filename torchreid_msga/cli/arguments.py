"""Arguments that several commands share."""

import argparse
from typing import Any

from ..checkpoint.bundled import BUNDLED

CHECKPOINT_HELP = f"a file, or a bundled model: {', '.join(BUNDLED)}"


class Once(argparse.Action):
    """A flag whose second use would otherwise drop the first one's names."""

    def __call__(
        self, parser: argparse.ArgumentParser, args: Any, values: Any, flag: str | None = None
    ) -> None:
        if getattr(args, self.dest) is not None:
            parser.error(f"give {flag} only once" + ", with all names after it" * bool(self.nargs))
        setattr(args, self.dest, values)


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT_HELP)


def add_model_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help="for torchreid's own checkpoints, e.g. osnet_x1_0")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
