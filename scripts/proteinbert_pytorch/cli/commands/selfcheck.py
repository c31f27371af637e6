"""Check that this device gives the official package's outputs.

By default it runs the seeded weights through the converter and the network, and compares with
outputs that the official package gave for them. It needs no TensorFlow and no download.

examples:
  proteinbert selfcheck --device npu:0
  proteinbert selfcheck --weights my_model.pt --expected sweep.npz
"""

import argparse
import logging

from ...errors import ProteinBertError
from .. import options
from ..running import CHECK_FAILED, DONE, print_json

log = logging.getLogger(__name__)

_MEASURES = ("largest_error", "relative_l2", "largest_scaled_error")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_device(parser)
    options.add_weights(parser, default="seeded")
    parser.add_argument(
        "--expected",
        metavar="F.npz",
        help="what scripts/tools/record_official_outputs.py recorded for those weights",
    )


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from ...convert_weights import build_model, read_weights
    from ...files.paths import input_path
    from ...parity.recording import STORED, Outputs, read_recording
    from ...parity.selfcheck import first_differing_layer, run_checks
    from ...parity.tolerance import TOLERANCES
    from ...runtime.device import check_precision, computed_precision, select_device

    recording = read_recording(input_path(args.expected or STORED, "the recording"))
    device = select_device(args.device, announce=True)
    check_precision("fp32", device)
    precision = computed_precision("fp32", device)
    limits = TOLERANCES[precision]
    weights = read_weights(args.weights)
    if weights.sha256 != recording.weights_sha256:
        raise ProteinBertError(
            f"the recording is of other weights: {recording.weights_origin}, not {weights.origin}. "
            "Record these with scripts/tools/record_official_outputs.py, and pass --expected"
        )
    checks = list(run_checks(build_model(weights).to(device), recording))
    failed = [check for check in checks if not check.passed]

    def worst(what: str) -> dict[str, float | None]:
        gaps = [vars(check.difference) for check in checks if check.what == what]
        peaks = {name: np.max([gap[name] for gap in gaps]) for name in _MEASURES}
        return {name: float(f"{v:.2g}") if np.isfinite(v) else None for name, v in peaks.items()}

    print_json(
        {
            "passed": not failed,
            "device": str(device),
            "precision": precision,
            "weights_origin": weights.origin,
            "cases": len(recording.results),
            "limits": {"relative_l2": limits.relative_l2, "largest_scaled_error": limits.element},
            "worst": {what: worst(what) for what in Outputs._fields},
            "failed": list(dict.fromkeys(f"{c.case}: {c.what}, {c.path}" for c in failed)),
            "first_differing_layer": first_differing_layer(checks),
        }
    )
    log.info("self-check %s on %s, in %s", "FAILED" if failed else "passed", device, precision)
    return CHECK_FAILED if failed else DONE
