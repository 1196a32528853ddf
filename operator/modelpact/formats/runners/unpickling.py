"""Lets pickles from another NumPy load, and keeps code from another Python from running."""

from __future__ import annotations

import importlib
import importlib.metadata
import opcode
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from .shared import RunnerError, one_line

# The modules of numpy._core that pickles name. NumPy 1 has them in numpy.core.
_CORE_MODULES = ("", ".multiarray", ".numeric", ".umath", ".fromnumeric", ".records", "._multiarray_umath")


def accept_numpy_2() -> None:
    """Let NumPy 1 load what NumPy 2 has pickled: its core was renamed, and its generators have more state."""
    if not np.__version__.startswith("1."):
        return
    for name in _CORE_MODULES:
        sys.modules[f"numpy._core{name}"] = importlib.import_module(f"numpy.core{name}")
    constructors: Any = importlib.import_module("numpy.random._pickle")

    def bit_generator(kind: Any = "MT19937") -> Any:
        base = getattr(np.random, kind) if isinstance(kind, str) else kind

        def set_state(self: Any, state: Any) -> None:
            self.state = state[0] if isinstance(state, tuple) else state

        # A generator checks that a state has the name of its class.
        return type(base.__name__, (base,), {"__setstate__": set_state})()

    def around(wrapper: Any) -> Any:
        def construct(source: Any = "MT19937", *_: Any) -> Any:
            return wrapper(bit_generator(source) if isinstance(source, str) else source)

        return construct

    constructors.__bit_generator_ctor = bit_generator
    constructors.__generator_ctor = around(np.random.Generator)
    constructors.__randomstate_ctor = around(np.random.RandomState)


def load_skops(path: Path) -> Any:
    """Load a file of skops. Its types are trusted, as a pickle's are, since the user asks to serve it."""
    import skops.io  # It is installed only for such a file.

    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def refuse_foreign_bytecode() -> None:
    """Make cloudpickle refuse a function that another Python compiled, which would crash this one."""
    try:
        cloudpickle: Any = importlib.import_module("cloudpickle.cloudpickle")
    except ImportError:
        return
    builtin_type = cloudpickle._builtin_type
    cloudpickle._builtin_type = lambda name: _checked_code if name == "CodeType" else builtin_type(name)


def _checked_code(*arguments: Any) -> types.CodeType:
    bytecode = next(argument for argument in arguments if isinstance(argument, bytes))
    if _is_own_bytecode(bytecode):
        try:
            return types.CodeType(*arguments)
        except TypeError:
            pass
    python = ".".join(map(str, sys.version_info[:2]))
    raise RunnerError(f"the pickle holds code that was compiled by another Python than the server's {python}")


def _is_own_bytecode(bytecode: bytes) -> bool:
    """Return whether each instruction is known, and is followed by as many empty slots as it has here.

    A pickle does not say which Python wrote it, but each release from 3.11 on has changed these numbers.
    """
    slots: Any = getattr(opcode, "_inline_cache_entries", None)
    if slots is None:
        return True
    names, codes, position = {code: name for name, code in opcode.opmap.items()}, bytecode[::2], 0
    while position < len(codes):
        code = codes[position]
        if not code or code not in names:
            return False
        count = slots.get(names[code], 0) if isinstance(slots, dict) else slots[code]
        if codes[position + 1 : position + 1 + count] != bytes(count):
            return False
        position += 1 + count
    return opcode.opmap["RESUME"] in codes


def describe_with_versions(error: Exception, saved_with: dict[str, str]) -> str:
    """Return an error on one line, after both versions of a package that differs from the saved one."""
    for package, saved in saved_with.items():
        found = next(iter(importlib.metadata.distributions(name=package)), None)
        used = found.version.partition("+")[0] if found else saved
        if used != saved and not isinstance(error, RunnerError):
            skew = f"saved with {package} {saved}, but the server has {package} {used}"
            return f"the model was {skew}: {one_line(error)}"
    return one_line(error)
