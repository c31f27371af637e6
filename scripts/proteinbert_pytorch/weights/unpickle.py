"""Reads a pickle without importing or running anything that it names.

Even NumPy's own constructors trust their arguments with memory, so the pickle gets inert
stand-ins for them, and each array is then made from the bytes that the file really holds.
"""

import pickle
import re
from typing import IO, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError

# The official package's own classes, under whatever module path they were saved.
_PLAIN_CLASSES = re.compile(r"\w*ModelGenerator|OutputSpec|OutputType|InputEncoder")


class Inert:
    """Takes the place of a class or function. An instance is only a bag of attributes."""

    called: str  # its full name in the file


class _Uncallable(Inert):
    """A file may name a function or an optimizer class, but not call it."""

    def __new__(cls, *_: object, **__: object) -> NoReturn:
        raise ProteinBertError(
            f"it is a pickle that calls {cls.called!r}, where a weights file holds only arrays "
            "and the official package's own objects. Nothing in it was run"
        )


class _Dtype:
    def __init__(self, code: object, *_: object) -> None:
        if not isinstance(code, str) or not re.fullmatch(r"[biuf][1248]|U\d{1,4}|O[48]", code):
            raise ProteinBertError(f"it holds an array of type {code!r}, not of plain numbers")
        self.dtype = np.dtype(object if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Takes the place of ndarray and _reconstruct; the contents follow as its state."""

    value: NDArray[Any]

    def __init__(self, *_: object) -> None:
        self.value = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        if isinstance(data, list):  # class names, as pandas gives them
            self.value = np.array([str(item) for item in data], object)
        else:
            self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _buffer_array(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.value = _from_buffer(data, dtype, shape, order)
    return array


def _scalar(dtype: _Dtype, data: bytes) -> object:
    return _from_buffer(data, dtype, (), "C").item()


def _latin1(text: str, _: str) -> bytes:
    return text.encode("latin1")


_STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _buffer_array,
    "_codecs.encode": _latin1,  # how protocol 2 spells bytes
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        called = f"{module}.{name}"
        if stand_in := _STAND_INS.get(called.replace("numpy._core.", "numpy.core.", 1)):
            return stand_in
        base = Inert if _PLAIN_CLASSES.fullmatch(name) else _Uncallable
        return type(name, (base,), {"called": called})


def load_inert(file: IO[bytes]) -> object:
    """Read the pickle. Pass each item that should be an array to `as_array`."""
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
