"""Fetch the published weights (192 MB) and check their SHA-256.

They go to ~/proteinbert_models, or to $PROTEINBERT_MODELS_DIR if that is set. A download that
breaks off goes on from where it stopped, in this run or the next.

examples:
  proteinbert download
  proteinbert download --mirror https://files.example.org/proteinbert
"""

import argparse

from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mirror", metavar="URL", help="the file's URL, or its folder's; no other source is tried"
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=options.positive_float,
        default=30,
        help="end a try when the source is silent this long (default: 30)",
    )
    parser.add_argument("--force", action="store_true", help="replace a file with the wrong hash")


def run(args: argparse.Namespace) -> int:
    from ...files.download import check_mirror, fetch
    from ...weights import published

    urls = (
        published.SOURCES
        if args.mirror is None
        else [published.mirror_url(check_mirror(args.mirror))]
    )
    target, sha256 = published.pickle_path(), published.FILE_SHA256
    downloaded = fetch(urls, sha256, target, timeout=args.timeout, force=args.force)
    print_json({"output": str(target), "file_sha256": sha256, "downloaded": downloaded})
    return DONE
