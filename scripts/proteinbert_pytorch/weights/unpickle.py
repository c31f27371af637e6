"""Reads a pickle of NumPy arrays without importing or running anything that it names.

Even NumPy's own constructors trust their arguments with memory, so the pickle gets inert
stand-ins for them, and each array is then made from the bytes that the file really holds.
"""

import pickle
import re
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError


class _Dtype:
    def __init__(self, code: object, *_: object) -> None:
        if not isinstance(code, str) or not re.fullmatch(r"[biuf][1248]", code):
            raise ProteinBertError(f"it holds an array of type {code!r}, not of plain numbers")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Takes the place of ndarray and _reconstruct; the contents follow as its state."""

    value: NDArray[Any]

    def __init__(self, *_: object) -> None:
        self.value = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _buffer_array(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.value = _from_buffer(data, dtype, shape, order)
    return array


def _scalar(dtype: _Dtype, data: bytes) -> object:
    return _from_buffer(data, dtype, (), "C").item()


_STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _buffer_array,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        called = f"{module}.{name}"
        stand_in = _STAND_INS.get(called.replace("numpy._core.", "numpy.core.", 1))
        if stand_in is None:
            raise ProteinBertError(
                f"it is a pickle that calls {called!r}, where a weights file calls only NumPy's "
                "array constructors. Nothing in it was run"
            )
        return stand_in


def load_inert(file: IO[bytes]) -> object:
    """The pickle's contents. Pass each item that should be an array to `as_array`."""
    try:
        return _Unpickler(file).load()
    except (ProteinBertError, OSError):
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        if isinstance(error, EOFError) or "truncated" in str(error):
            raise ProteinBertError("it is cut off: the download or copy did not finish") from error
        raise ProteinBertError(f"it is a damaged pickle ({error!r})") from error


def as_array(item: object) -> NDArray[Any] | None:
    return getattr(item, "value", None) if isinstance(item, _Array) else None
