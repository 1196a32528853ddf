"""Serves the pickled estimator beside this file. Each output is computed by the method of its name.

plan.json holds what was read from the pickle. A key is left out where that could not be told:

    version      The scikit-learn that saved it.
    key          Where the estimator is, if the pickle is a dict or a list.
    form         What the estimator is called with: an array, a frame, texts, a series of them or records.
    columns      The columns' names, in order.
    categorical  The columns that get pandas' dtype `category`, each with the texts that it is known to have.
    missing      By column, the value that an empty text stands for.
"""

from __future__ import annotations

import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from .shared import Arrays, Runner, RunnerError, thread_limit
from .tables import to_column, to_tensor, to_values
from .unpickling import accept_numpy_2, describe_with_versions, load_skops, refuse_foreign_bytecode

FOLDER = Path(__file__).parent
MAIN_OUTPUT = "output-0"
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples", "transform")
# A sparse answer is sent dense, which may take far more memory than computing it did.
MAX_DENSE_ELEMENTS = 2**26


def limit_threads(value: Any, seen: set[int]) -> None:
    """Replace the n_jobs that an estimator and those inside it were fitted with, and their verbosity.

    joblib takes longer to start workers than a request takes. Boosters keep threads, up to the pod's limit.
    """
    if isinstance(value, (list, tuple)):
        inside = list(value)
    elif hasattr(value, "get_params") and hasattr(value, "__dict__") and id(value) not in seen:
        seen.add(id(value))
        inside = list(vars(value).values())
        if type(value).__module__.startswith(("xgboost.", "lightgbm.")):
            value.set_params(n_jobs=thread_limit())
        else:
            vars(value).update(
                {key: quiet for key, quiet in (("n_jobs", 1), ("verbose", 0)) if key in vars(value)}
            )
    else:
        inside = list(vars(value).values()) if type(value).__name__ == "_CalibratedClassifier" else []
    for item in inside:
        limit_threads(item, seen)


class TritonPythonModel(Runner):
    """The class that Triton's Python backend calls."""

    def load(self) -> None:
        self.plan = json.loads((FOLDER / "plan.json").read_text())
        # For a class of the user's that asks joblib for every core.
        os.environ["LOKY_MAX_CPU_COUNT"] = str(thread_limit())
        # The user's modules come before the runner's own files, which are on the path too.
        sys.path.insert(0, str(FOLDER / "code"))
        accept_numpy_2()
        refuse_foreign_bytecode()
        archive = FOLDER / "model.skops"
        loaded = load_skops(archive) if archive.exists() else joblib.load(FOLDER / "model.joblib")
        self.model = loaded if self.plan.get("key") is None else loaded[self.plan["key"]]
        limit_threads(self.model, set())
        self.methods = {name: self.method(name) for name in self.outputs}
        if "form" not in self.plan:
            self.plan.update(self.infer_plan())
        # These would be logged for each request.
        warnings.filterwarnings(
            "ignore", "X (does not have valid|has) feature names|Found unknown categories"
        )

    def method(self, output: str) -> Any:
        offered = [name for name in METHODS if hasattr(self.model, name)]
        name = offered[0] if output == MAIN_OUTPUT and offered else output
        if name not in offered:
            # The words are those of Triton's own backends.
            allowed = ", ".join(offered) or f"none, as a {type(self.model).__name__} is no estimator"
            raise RunnerError(f"unexpected inference output '{output}', allowed outputs are: {allowed}")
        return (
            self.predict_with_booster if hasattr(self.model, "inplace_predict") else getattr(self.model, name)
        )

    def predict_with_booster(self, rows: Any) -> Any:
        """XGBoost's Booster takes only a DMatrix. Its `inplace_predict` would fail on a linear model."""
        matrix = sys.modules["xgboost"].DMatrix(rows, enable_categorical=True)
        return self.model.predict(matrix, validate_features=hasattr(rows, "columns"))

    def infer_plan(self) -> dict[str, Any]:
        """Tell the form from the loaded model and the config, where the pickle did not."""
        columns = [str(name) for name in getattr(self.model, "feature_names_in_", ())]
        if columns or len(self.inputs) > 1:
            return {"form": "frame", "columns": columns or list(self.inputs)}
        (tensor,) = self.inputs.values()
        is_text = tensor.dtype.kind == "O" and tensor.dims[not self.batching :] in ((), (1,))
        return {"form": "series" if is_text else "array", "columns": []}

    def run(self, inputs: Arrays, wanted: list[str]) -> Arrays:
        outputs = {}
        for name in wanted:
            # A step may change its input in place, so each method gets its own.
            answer = self.methods[name](self.table(inputs))
            if hasattr(answer, "toarray") and np.prod(answer.shape) > MAX_DENSE_ELEMENTS:
                raise RunnerError(
                    f"{name} would be {list(answer.shape)}, over the limit of {MAX_DENSE_ELEMENTS:,} "
                    "elements: send fewer rows"
                )
            if isinstance(answer, list) and answer and np.ndim(answer[0]) == 2:
                answer = np.stack(answer, axis=1)  # One array of probabilities for each target.
            outputs[name] = to_tensor(name, answer, self.outputs[name], self.batching)
        return outputs

    def table(self, inputs: Arrays) -> Any:
        """Return the inputs in the form that the estimator was fitted on."""
        form, names = self.plan["form"], self.plan["columns"]
        if any(name in inputs for name in names):
            rows = len(next(iter(inputs.values())))
            # A column that the model drops need not be sent.
            columns = [to_column(name, inputs[name]) if name in inputs else np.zeros(rows) for name in names]
        else:
            ((name, array),) = inputs.items()
            if form == "texts":
                return to_column(name, array)
            if form == "series":
                return self.join({name: to_column(name, array)})[name]
            matrix = to_values(name, array[:, None] if array.ndim == 1 else array)
            if form == "array":
                return matrix
            columns = list(matrix.T)
        return self.join(dict(zip(names, columns)))  # noqa: B905

    def join(self, columns: Arrays) -> Any:
        for name, missing in self.plan.get("missing", {}).items():
            if columns[name].dtype.kind == "O":
                columns[name][columns[name] == ""] = missing
        if self.plan["form"] == "records":
            return [dict(zip(columns, row)) for row in zip(*(column.tolist() for column in columns.values()))]  # noqa: B905
        if self.plan["form"] == "array":
            return np.stack(list(columns.values()), axis=1)
        import pandas  # It is installed only for a model that needs it.

        frame = pandas.DataFrame(columns)
        for name, known in self.plan.get("categorical", {}).items():
            # XGBoost fails on a column with no category, as one is whose every value is missing.
            categories = list(dict.fromkeys([*known, *frame[name].dropna()]))
            frame[name] = pandas.Categorical(frame[name], categories)
        return frame

    def describe(self, error: Exception) -> str:
        saved = self.plan.get("version")
        return describe_with_versions(error, {"scikit-learn": saved} if saved else {})
