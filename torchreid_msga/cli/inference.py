"""The commands `embed`, `index`, `search` and `export`."""

import argparse
from pathlib import Path

from .. import inference


def add_commands(commands: argparse._SubParsersAction) -> None:
    embed = commands.add_parser("embed", help="write the features of a folder's images")
    embed.add_argument("checkpoint", type=Path)
    embed.add_argument("folder", type=Path)
    embed.add_argument("--output", type=Path, default="features.npz")
    embed.set_defaults(run=_embed)


def _embed(args: argparse.Namespace) -> None:
    inference.embed_folder(inference.Extractor(args.checkpoint), args.folder, args.output)
