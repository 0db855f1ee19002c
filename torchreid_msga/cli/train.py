"""`train`, `test`, `run` and `demo`."""

import argparse
from pathlib import Path

from ..config import DEFAULTS, Overrides, recipes
from ..demo import run_demo
from ..experiment import Experiment
from ..host.script import run_script
from .arguments import Once


def _add_words(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="KEY VALUE", help="config keys to override")


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """main.py's flags and keys."""
    parser.add_argument("--config-file", default="", help=f"a YAML file, or one of {', '.join(recipes())}")
    parser.add_argument("--root", help="the folder of data sets; for 'folder', your folder or CSV file")
    parser.add_argument(
        "-s",
        "--sources",
        nargs="+",
        action=Once,
        metavar="NAME",
        help="data sets to train on; your own as NAME=PATH",
    )
    parser.add_argument(
        "-t", "--targets", nargs="+", action=Once, metavar="NAME", help="data sets to test on, likewise"
    )
    parser.add_argument(
        "--transforms", nargs="+", action=Once, metavar="NAME", help="torchreid's augmentations"
    )
    _add_words(parser)


def overrides_from(args: argparse.Namespace) -> Overrides:
    return Overrides(args.config_file, args.root, args.sources, args.targets, args.transforms, args.words)


def add_commands(commands: argparse._SubParsersAction) -> None:
    demo = commands.add_parser("demo", help="train, test and report on drawn people, with no data set")
    demo.add_argument("--output", type=Path, default="msga-demo", help="its folder (default: %(default)s)")
    _add_words(demo)
    demo.set_defaults(run=lambda args: run_demo(args.output, Overrides(words=args.words).settings(DEFAULTS)))

    for name, summary in (("train", "train a model, then test it"), ("test", "score a checkpoint")):
        parser = commands.add_parser(name, help=summary)
        add_run_flags(parser)
        parser.set_defaults(run=_experiment)

    run = commands.add_parser("run", help="run torchreid's own main.py with this package registered")
    run.add_argument("script", type=Path, help="PATH/scripts/main.py")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="its flags and keys")
    run.set_defaults(run=lambda args: run_script(args.script, args.arguments))


def _experiment(args: argparse.Namespace) -> None:
    given = overrides_from(args).settings(DEFAULTS)
    if args.command == "test":
        given["test.evaluate"] = True
    Experiment(given, config_file=args.config_file).run()
