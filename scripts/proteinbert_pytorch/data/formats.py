"""The name of each kind of file that the bundle writes, and the version that it writes."""

WEIGHTS = "proteinbert-pytorch"
RUN = "proteinbert-run"
EMBEDDINGS = "proteinbert-embeddings"
PREDICTIONS = "proteinbert-predictions"
TRACE = "proteinbert-trace"
ATTENTION = "proteinbert-attention"
RECORDING = "proteinbert-recording"
DEMO = "proteinbert-demo"
PACK = "proteinbert-pack"

VERSIONS = {
    WEIGHTS: 1,
    RUN: 1,
    EMBEDDINGS: 1,
    PREDICTIONS: 1,
    TRACE: 1,
    ATTENTION: 1,
    RECORDING: 1,
    DEMO: 1,
    PACK: 1,
}


def stamp(name: str) -> dict[str, str | int]:
    return {"format": name, "format_version": VERSIONS[name]}
