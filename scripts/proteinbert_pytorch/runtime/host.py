"""What a process knows without a framework: its rank, any cards, and its memory."""

import contextlib
import ctypes
import importlib.util
import os
import platform
import re
import shutil
from pathlib import Path

DEVICES = Path("/dev")
_MALLOC_OPTIONS = {-2: 64 << 20, -3: 32 << 20}  # M_TOP_PAD and M_MMAP_THRESHOLD


def local_rank() -> int | None:
    """None unless there are several processes."""
    launched = all(name in os.environ for name in ("RANK", "LOCAL_RANK", "MASTER_ADDR"))
    several = launched and int(os.environ.get("WORLD_SIZE", "1")) > 1
    return int(os.environ["LOCAL_RANK"]) if several else None


def place_in_world() -> tuple[int, int]:
    """Return this process's rank, and how many processes there are."""
    if local_rank() is None:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def is_main() -> bool:
    """Only the main process prints and writes."""
    return local_rank() is None or os.environ["RANK"] == "0"


def device_nodes() -> list[Path]:
    return sorted(DEVICES.glob("davinci*"))


def has_cards() -> bool:
    return bool(device_nodes() or shutil.which("npu-smi"))


def has_nvidia_cards() -> bool:
    """Go by the driver's device files, which are there whichever torch is installed."""
    return any(DEVICES.glob("nvidia[0-9]*"))


def prepare_for_torch() -> None:
    """`import torch` loads any torch_npu by itself, and fails with it if CANN is not sourced."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    if not any(os.access(Path(folder, "libhccl.so"), os.R_OK) for folder in folders):
        os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
    elif (found := importlib.util.find_spec("sklearn")) and found.origin:
        # On aarch64, torch_npu leaves this library no room for its thread-local storage.
        for library in Path(found.origin).parents[1].glob("scikit_learn.libs/libgomp*"):
            with contextlib.suppress(OSError):  # `doctor` must still start
                ctypes.CDLL(str(library))


def keep_freed_memory() -> None:
    """Have glibc reuse the memory that a training step frees, and not return it to the system.

    Getting it back can take a fifth of the next step. This lasts for the whole process, so only
    commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def is_out_of_memory(error: BaseException) -> bool:
    """Go by its text too, since torch_npu 2.5.1 and the CPU raise a plain RuntimeError."""
    said = re.search("out of memory|can't allocate memory|bad_alloc|OOM when", str(error))
    return isinstance(error, MemoryError) or bool(said)
