"""Turns a request's tensors into a table, and a prediction into a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from .shared import RunnerError, Tensor, decode_text


def to_values(name: str, array: Any) -> Any:
    """Return an input as a library takes it: text as str, and numbers in an array that may be written to."""
    return decode_text(name, array) if array.dtype.kind == "O" else array.copy()


def to_column(name: str, array: Any) -> Any:
    """Return an input of the shape [rows] or [rows, 1] as a vector."""
    if array.size != len(array):
        raise RunnerError(
            f"the input {name} must have one value a row, but has the shape {list(array.shape)}"
        )
    return to_values(name, array).reshape(-1)


def to_tensor(name: str, prediction: Any, tensor: Tensor, batching: bool) -> Any:
    """Return an array, a sparse matrix, a list, a Series or a DataFrame as the output `name`.

    It gets the config's dtype, unless that would change a value by more than rounding. One value a row is
    [rows] or [rows, 1], as the config says. Any other shape is left for the probes to judge.
    """
    array = np.asarray(prediction.toarray() if hasattr(prediction, "toarray") else prediction)
    rank = len(tensor.dims) + batching
    if (array.ndim, rank) == (1, 2):
        array = array[:, None]
    elif rank == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if tensor.dtype.kind == "O":
        return array.astype(object)
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    if array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(tensor.dtype, copy=False)
        if tensor.dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    # The words are those of Triton's own backends.
    raise RunnerError(
        f"the config expects datatype {_triton_type(tensor.dtype)} for output '{name}', model provides "
        f"{_triton_type(array.dtype)}"
    )


def _triton_type(dtype: Any) -> str:
    return "TYPE_" + ("STRING" if dtype.kind in "OUS" else dtype.name.upper().replace("FLOAT", "FP"))
