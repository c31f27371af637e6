"""Make one archive for a machine with no network: the bundle, wheels, weights and checksums.

There, unpack it and run `bash setup.sh`. It does not hold Python, CANN or TensorFlow.

example:
  proteinbert pack --arch aarch64 --python 3.11 --cann 8.3.RC1 --output proteinbert.tar
"""

import argparse
import platform
import sys

from ...deploy.stacks import ARCHITECTURES, KNOWN_GOOD
from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.tar|F.tar.gz", "proteinbert-pack.tar")
    here = "{}.{}".format(*sys.version_info)
    parser.add_argument(
        "--arch", choices=ARCHITECTURES, default=platform.machine(), help="default: this machine's"
    )
    parser.add_argument("--python", metavar="3.N", default=here, help=f"default: {here}")
    parser.add_argument("--glibc", metavar="2.N", default="2.28", help="default: 2.28 or later")
    parser.add_argument(
        "--cann", metavar="VERSION", help="the machine's CANN; without, the pack has no torch_npu"
    )
    parser.add_argument(
        "--torch-npu", metavar=f"VERSION|{KNOWN_GOOD}", help="in place of the one for that CANN"
    )
    parser.add_argument(
        "--torch", metavar="VERSION", help="without --cann: an older torch, for an older GPU driver"
    )
    parser.add_argument("--torch-index", metavar="URL", help="a mirror of PyTorch's CPU builds")
    parser.add_argument(
        "--weights",
        metavar="FILE|seeded",
        help="an official pickle, or seeded for none (default: the installed weights)",
    )


def run(args: argparse.Namespace) -> int:
    from ...deploy.pack import Target, write_pack
    from ...deploy.stacks import choose_stack
    from ...files.paths import file_sha256, input_path
    from ...weights.seeded import SEEDED
    from ...weights.tensorflow_files import default_official_path, read_official
    from ..arguments import check_output

    archive = check_output(args, args.output, [".tar", ".gz", ".tgz"])
    is_ascend = args.cann or args.torch_npu
    stack = choose_stack(args.cann, args.torch_npu, args.arch) if is_ascend else None
    target = Target(args.arch, args.python, args.glibc, stack, args.torch)
    source = args.weights or default_official_path()
    weights = read_official(source)
    weights.announce()
    path = None if source == SEEDED else input_path(source, "the weights file")
    wheels = write_pack(archive, target, path, args.torch_index)
    print_json(
        {
            "output": str(archive),
            "file_sha256": file_sha256(archive),
            "arch": target.arch,
            "python": target.python,
            "packages": target.packages,
            "wheels": len(wheels),
            "weights_origin": weights.origin,
        }
    )
    return DONE
