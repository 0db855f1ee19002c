"""`link` and `group`."""

import argparse
from pathlib import Path

from ..inference import Extractor
from ..metrics.clustering import SAME_PERSON
from ..report import groups, joins
from ..tracks import group_images, link_tracks
from ..tracks.linking import EVERY, JOIN
from .arguments import add_checkpoint, add_device, add_model_name


def add_commands(commands: argparse._SubParsersAction) -> None:
    link = commands.add_parser("link", help="give a tracker's people their identity back after occlusions")
    group = commands.add_parser("group", help="sort a folder of unlabelled crops into people")
    for parser, output, run in ((link, "linked.txt", _link), (group, "groups.csv", _group)):
        add_checkpoint(parser)
        parser.add_argument(
            "--output", type=Path, default=output, metavar="FILE", help="default: %(default)s"
        )
        add_model_name(parser)
        add_device(parser)
        parser.set_defaults(run=run)

    link.add_argument("frames", type=Path, metavar="VIDEO_OR_FOLDER")
    link.add_argument("tracks", type=Path, metavar="TRACKS", help="in MOTChallenge's text format")
    link.add_argument(
        "--every",
        type=int,
        default=EVERY,
        metavar="N",
        help="frames between a track's crops (default: %(default)s)",
    )
    link.add_argument(
        "--strictness",
        type=float,
        default=JOIN,
        metavar="X",
        help="from 0 to 1; higher joins less (default: %(default)s)",
    )
    link.add_argument(
        "--returns", action="store_true", help="also join a person who leaves the picture and comes back"
    )
    group.add_argument("folder", type=Path, metavar="FOLDER", help="person crops, at any depth")
    group.add_argument(
        "--threshold",
        type=float,
        default=SAME_PERSON,
        metavar="X",
        help="higher gives more and purer groups (default: %(default)s)",
    )


def _link(args: argparse.Namespace) -> None:
    tracks, output = args.tracks.expanduser(), args.output.expanduser()
    joins.check_outputs(tracks, output)
    extractor = Extractor(args.checkpoint, args.device, args.model)
    linked = link_tracks(
        extractor, args.frames, tracks, every=args.every, strictness=args.strictness, returns=args.returns
    )
    joins.write_linked(linked, tracks, output)
    print(
        f"{linked.tracks:,} tracks are now {len(set(linked.ids.tolist())):,} people, after "
        f"{len(linked.splits):,} splits and {len(linked.joins):,} joins. Wrote {output}, and a picture of "
        f"each join in {joins.joins_folder(output)}"
    )


def _group(args: argparse.Namespace) -> None:
    groups.check_outputs(output := args.output.expanduser())
    found = group_images(Extractor(args.checkpoint, args.device, args.model), args.folder, args.threshold)
    page = groups.write_groups(found, output)
    print(
        f"Found {len(found.people):,} people, and {len(found.alone):,} images that match no other. Wrote "
        f"{output} and {page}"
    )
