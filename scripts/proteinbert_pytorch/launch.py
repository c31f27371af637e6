"""This process's place among those that torchrun started. Imports no library."""

import os


def local_rank() -> int | None:
    """None unless there are several processes."""
    launched = all(name in os.environ for name in ("RANK", "LOCAL_RANK", "MASTER_ADDR"))
    several = launched and int(os.environ.get("WORLD_SIZE", "1")) > 1
    return int(os.environ["LOCAL_RANK"]) if several else None


def is_main() -> bool:
    """Only the main process prints and writes."""
    return local_rank() is None or os.environ["RANK"] == "0"
