"""Sets the results of a pair of fine-tuning demos side by side."""

import json
from pathlib import Path
from typing import Any

from ..errors import ProteinBertError
from ..files.formats import DEMO, stamp

LOCKSTEP_SCORE_GAP = 0.005


def compare_demos(tensorflow: Path, pytorch: Path) -> tuple[list[str], bool]:
    """Return the table's lines, and whether runs in lockstep agree. Others differ by chance."""
    runs = _read(tensorflow, "TensorFlow"), _read(pytorch, "PyTorch")
    if runs[0]["recipe"] != runs[1]["recipe"]:
        raise ProteinBertError(f"{tensorflow} and {pytorch} were run with different options")
    theirs, ours = (run["benchmarks"] for run in runs)
    lockstep, agree = runs[0]["lockstep"], True
    lines = ["benchmark\tmetric\tTF\tPyTorch\tdifference"]
    for name in {**theirs, **ours}:
        pair = theirs.get(name, {}), ours.get(name, {})
        for key in ("data_sha256", "weights_sha256"):
            if all(pair) and pair[0][key] != pair[1][key]:
                raise ProteinBertError(f"the two runs of {name} differ in {key}")
        scores = [result.get("score") for result in pair]
        gap = None if None in scores else scores[1] - scores[0]
        agree &= gap is not None and abs(gap) <= LOCKSTEP_SCORE_GAP
        cells = ["none" if value is None else f"{value:.4f}" for value in (*scores, gap)]
        lines.append("\t".join([name, (pair[0] or pair[1])["metric"], *cells]))
    lines += [
        f"note on {name}: {result['note']}" for name, result in ours.items() if result["note"]
    ]
    if not lockstep:
        return [*lines, "not in lockstep, so the scores also differ by chance"], True
    outcome = "PASS: every score is" if agree else "FAIL: not every score is"
    return [*lines, f"{outcome} within {LOCKSTEP_SCORE_GAP} of the other side's"], agree


def _read(path: Path, framework: str) -> Any:
    try:
        run = json.loads(path.read_bytes())
        if all(
            run[key] == value for key, value in (stamp(DEMO) | {"framework": framework}).items()
        ):
            return run
    except (ValueError, KeyError, TypeError):
        pass
    raise ProteinBertError(f"{path} is not the result of a demo's {framework} side")
