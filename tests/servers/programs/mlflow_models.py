"""Save models with MLflow: FOLDER NAME... It runs in an environment of its own, on any release from 1.30.

Beside each model, NAME.json has real rows by input tensor, and by output tensor what
`mlflow.pyfunc.load_model(...).predict` gives for them. Bytes that are not UTF-8 are escaped as surrogates.
"""

import json
import os
import sys
from datetime import datetime
from importlib import import_module
from pathlib import Path

import mlflow.pyfunc
import mlflow.sklearn
import numpy as np
import pandas as pd
import sklearn
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

MAJOR = int(mlflow.__version__.partition(".")[0])
# MLflow takes seconds to work the requirements out, so a quick run gives them.
SAVING = {"pip_requirements": os.environ["PINS"].split()} if "PINS" in os.environ else {}
UNSIGNED = {"signature": False} if MAJOR > 1 else {}
IRIS, SPECIES = datasets.load_iris(return_X_y=True, as_frame=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
FLOWERS = IRIS.iloc[::9]


def columns(frame):
    return {str(name): frame[[name]].to_numpy(object).tolist() for name in frame}


def predict(path, data, **params):
    return mlflow.pyfunc.load_model(path).predict(data, **({"params": params} if params else {}))


def signed(model, rows):
    return {"signature": infer_signature(rows, model.predict(rows)), "input_example": rows, **SAVING}


def iris(path):
    """The first model of every tutorial."""
    model = LogisticRegression(max_iter=500).fit(IRIS, SPECIES)
    mlflow.sklearn.save_model(model, path, **signed(model, FLOWERS))
    return columns(FLOWERS), {"output": predict(path, FLOWERS)}


def logged(path):
    """The whole of a tracking store."""
    model = LogisticRegression(max_iter=500).fit(IRIS, SPECIES)
    mlflow.set_tracking_uri(Path(path, "mlruns").absolute().as_uri())
    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(model, "model", **signed(model, FLOWERS))
    return columns(FLOWERS), {"output": predict(logged.model_uri, FLOWERS)}


def array(path):
    model, rows = RandomForestClassifier(10, random_state=0).fit(IRIS.values, NAMES), FLOWERS.values
    mlflow.sklearn.save_model(model, path, serialization_format="pickle", **signed(model, rows))
    return {"input": rows}, {"output": predict(path, rows)}


def numbered(path):
    rows = pd.DataFrame(FLOWERS.values)
    model = LogisticRegression(max_iter=500).fit(IRIS.values, SPECIES)
    signature = ModelSignature(Schema([ColSpec("double")] * 4), Schema([ColSpec("long")]))
    mlflow.sklearn.save_model(model, path, signature=signature, **SAVING)
    return columns(rows.add_prefix("input_")), {"output": predict(path, rows)}


def probabilities(path):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(IRIS, SPECIES)
    mlflow.sklearn.save_model(model, path, pyfunc_predict_fn="predict_proba", **SAVING)
    return columns(FLOWERS), {"output": predict(path, FLOWERS)}


def _mixed():
    rows = IRIS.iloc[:, :2].assign(species=NAMES, size=(IRIS.iloc[:, 2] // 2 + 1).astype("int64"))
    rows.iloc[::18, 1] = np.nan
    encoder = make_column_transformer((OneHotEncoder(), ["species", "size"]), remainder="passthrough")
    return make_pipeline(encoder, HistGradientBoostingRegressor(max_iter=20)).fit(
        rows, IRIS.iloc[:, 3]
    ), rows[::9]


def categories(path):
    """It refuses a category that it does not know, and one of its columns is optional."""
    model, rows = _mixed()
    mlflow.sklearn.save_model(model, path, serialization_format="cloudpickle", **signed(model, rows))
    return columns(rows), {"output": predict(path, rows)}


def unsigned_categories(path):
    model, rows = _mixed()
    mlflow.sklearn.save_model(model, path, serialization_format="cloudpickle", **SAVING)
    return columns(rows), {"output": predict(path, rows)}


def unsigned_text(path):
    texts = np.array(
        [f"{name} with petals of {int(size)} cm" for name, size in np.c_[NAMES, SPECIES]], object
    )
    mlflow.sklearn.save_model(
        make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, NAMES), path, **SAVING
    )
    return {"input": texts[::9]}, {"output": predict(path, texts[::9])}


def wide(path):
    """It has more columns than a contract has inputs."""
    pixels, digits = datasets.load_digits(return_X_y=True)
    frame = pd.DataFrame(np.tile(pixels, 5)).add_prefix("pixel")
    model = Ridge().fit(frame, digits)
    mlflow.sklearn.save_model(model, path, **signed(model, frame))
    return {"input": frame.values[:16]}, {"output": predict(path, frame[:16])}


def untrue(path):
    signature = ModelSignature(infer_signature(IRIS).inputs, Schema([ColSpec("long")]))
    model = LogisticRegression(max_iter=500).fit(IRIS, NAMES)
    mlflow.sklearn.save_model(model, path, signature=signature, **SAVING)
    return columns(FLOWERS), {}


def xgboost(path, signs=True):
    import xgboost

    model = xgboost.XGBClassifier(n_estimators=5).fit(IRIS, SPECIES)
    mlflow.xgboost.save_model(model, path, **(signed(model, FLOWERS) if signs else SAVING))
    return columns(FLOWERS), {"output": predict(path, FLOWERS)}


def unsigned_xgboost(path):
    return xgboost(path, signs=False)


def lightgbm(path):
    import lightgbm

    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(IRIS, SPECIES)
    mlflow.lightgbm.save_model(model, path, **signed(model, FLOWERS))
    return columns(FLOWERS), {"output": predict(path, FLOWERS)}


def unsigned_lightgbm(path):
    import lightgbm

    settings = {"objective": "multiclass", "num_class": 3, "verbose": -1}
    mlflow.lightgbm.save_model(
        lightgbm.train(settings, lightgbm.Dataset(IRIS.values, SPECIES), 5), path, **SAVING
    )
    return {"input": FLOWERS.values}, {"output": predict(path, FLOWERS.values)}


def pytorch(path, **options):
    import torch

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))
    rows = FLOWERS.values.astype(np.float32)
    mlflow.pytorch.save_model(model, path, input_example=rows, **options, **SAVING)
    return {"input": rows}, {"output": predict(path, rows)}


def pickled_pytorch(path):
    return pytorch(path, serialization_format="pickle")


class Shop(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.prices = json.loads(Path(context.artifacts["prices"]).read_text())

    def predict(self, context, model_input, params=None):
        order, discounted = model_input, import_module("discounts").discounted
        total = order["item"].map(self.prices) * order["count"] * order["weight"] + order.get("tip", 0)
        return pd.DataFrame({
            "total": discounted(total, params["discount"]).where(~order["gift"], 0),
            "due": order["ordered"] + pd.Timedelta(days=1),
            "seal": order["seal"].map(lambda seal: seal[::-1]),
            "label": order["item"] + params["suffix"],
        })  # fmt: skip


def shop(path):
    """Every scalar type, an optional column, params, code and artifacts."""
    Path("discounts.py").write_text("def discounted(total, share):\n    return total * (1 - share)\n")
    Path("prices.json").write_text(json.dumps({"tea": 2.5, "café": 4}))
    rows = pd.DataFrame({
        "item": ["tea", "café"] * 4,
        "count": np.arange(8, dtype=np.int32),
        "weight": np.linspace(1, 2, 8, dtype=np.float32),
        "gift": np.arange(8) == 3,
        "ordered": pd.date_range("2024-02-26 08:30", periods=8),
        "seal": [bytes([0, 255, row]) for row in range(8)],
        "tip": np.linspace(0, 1, 8),
    })  # fmt: skip
    answer = rows[["tip", "ordered", "seal", "item"]].set_axis(["total", "due", "seal", "label"], axis=1)
    signature = infer_signature(
        rows.assign(tip=[None, *rows.tip[1:]]), answer, {"discount": 0.0, "suffix": ""}
    )
    files = {"code_paths": ["discounts.py"], "artifacts": {"prices": "prices.json"}}
    mlflow.pyfunc.save_model(
        path, python_model=Shop(), signature=signature, input_example=rows, **files, **SAVING
    )
    discounts = [0.5 * (row % 3 == 0) for row in range(8)]
    answers = [predict(path, rows[row : row + 1], discount=discounts[row]) for row in range(8)]
    return columns(rows.assign(**{"params.discount": discounts})), columns(pd.concat(answers))


_FROM_CODE = """
import mlflow

class Model(mlflow.pyfunc.PythonModel):
    @mlflow.trace
    def predict(self, context, model_input, params=None):
        area = model_input.iloc[:, 2] * model_input.iloc[:, 3]
        return {"area": area, "size": ["large" if value > 5 else "small" for value in area]}

mlflow.models.set_model(Model())
"""


def from_code(path):
    """It has an example and no signature, and it asks MLflow for traces."""
    Path("model.py").write_text(_FROM_CODE)
    mlflow.pyfunc.save_model(path, python_model="model.py", input_example=FLOWERS, **UNSIGNED, **SAVING)
    # MLflow 3 infers a signature whatever it is told.
    saved = mlflow.models.Model.load(path)
    saved.signature = None
    saved.save(f"{path}/MLmodel")
    return columns(FLOWERS), predict(path, FLOWERS)


class Tensors(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input):
        return {
            "scaled": model_input["sizes"] * model_input["factor"][:, None],
            "sum": model_input["sizes"].sum(1),
        }


def tensors(path):
    rows = {"sizes": FLOWERS.values.astype(np.float32), "factor": np.arange(len(FLOWERS))}
    signature = infer_signature(rows, Tensors().predict(None, rows))
    mlflow.pyfunc.save_model(path, python_model=Tensors(), signature=signature, input_example=rows, **SAVING)
    return rows, predict(path, rows)


class Wrapper(mlflow.pyfunc.PythonModel):
    """It holds pandas' own objects, and needs its optional column."""

    def __init__(self, model, rows):
        self.model, self.columns, self.names = model, rows.columns, pd.Series(["short", "long"])

    def predict(self, context, model_input):
        return self.names[(self.model.predict(model_input[self.columns]) > 1).astype(int)].tolist()


def wrapper(path):
    model, rows = _mixed()
    signature = ModelSignature(infer_signature(rows).inputs, Schema([ColSpec("string")]))
    saved = {
        "signature": signature,
        "input_example": rows,
        "pip_requirements": [f"scikit-learn=={sklearn.__version__}"],
    }
    mlflow.pyfunc.save_model(path, python_model=Wrapper(model, rows), **saved)
    return columns(rows), {"output": predict(path, rows)}


class Lists(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input):
        return [[min(sizes), max(sizes)] for sizes in model_input["sizes"]]


def lists(path):
    rows = pd.DataFrame({"sizes": FLOWERS.values.tolist()})
    mlflow.pyfunc.save_model(path, python_model=Lists(), input_example=rows, **SAVING)
    return {"sizes": FLOWERS.values}, {"output": predict(path, rows)}


def hinted(path):
    import pydantic

    class Flower(pydantic.BaseModel):
        name: str
        sizes: list[float]

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, model_input: list[Flower], params=None) -> list[dict[str, float]]:
            return [{flower.name: sum(flower.sizes)} for flower in model_input]

    rows = [{"name": str(NAMES[index]), "sizes": FLOWERS.loc[index].tolist()} for index in FLOWERS.index]
    mlflow.pyfunc.save_model(path, python_model=Model(), input_example=rows, **SAVING)
    sides = {"input": rows}, {"output": predict(path, rows)}
    return [{name: [[json.dumps(item)] for item in items] for name, items in side.items()} for side in sides]


class Record(mlflow.pyfunc.PythonModel):
    """It reads only the first row, as models with a dict for their example do."""

    def predict(self, context, model_input):
        return {"words": len(model_input["question"][0].split()) + int(model_input["extra"][0])}


def record(path):
    rows = [{"question": "why " * count, "extra": count} for count in range(1, 9)]
    mlflow.pyfunc.save_model(path, python_model=Record(), input_example=rows[0], **SAVING)
    return columns(pd.DataFrame(rows)), {"words": [predict(path, row)["words"] for row in rows]}


class Settings(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        texts = [f"{name}={params[name]}" for name in sorted(params)]
        return [f"{flower['name']} {sum(flower['sizes'])} {texts}" for flower in model_input["flower"]]


def settings(path):
    """A param of every type, and a column of objects with no example."""
    defaults = {
        "on": True,
        "count": np.int32(1),
        "share": np.float32(0.5),
        "names": ["a"],
        "limits": {"low": 1},
    }
    flowers = [{"name": str(NAMES[index]), "sizes": FLOWERS.loc[index].tolist()} for index in FLOWERS.index]
    rows, params = pd.DataFrame({"flower": flowers}), defaults | {"since": datetime(2024, 1, 1)}  # noqa: DTZ001
    mlflow.pyfunc.save_model(
        path, python_model=Settings(), signature=infer_signature(rows, ["a"], params), **SAVING
    )
    chosen = {
        "on": False,
        "count": 2,
        "share": 0.25,
        "names": ["b", "c"],
        "limits": {"low": 2},
        "since": "2025-02-03T04:05:00",
    }
    sent = chosen | {"limits": json.dumps(chosen["limits"])}
    inputs = {f"params.{name}": [np.ravel(value)] * len(rows) for name, value in sent.items()}
    return inputs | {"flower": [[json.dumps(flower)] for flower in flowers]}, {
        "output": predict(path, rows, **chosen)
    }


class Chat(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input):
        return {"choices": [{"text": message["content"].upper()} for message in model_input["messages"][0]]}


def chat(path):
    """It takes a record with a list of objects, and answers with another."""
    rows = [{"messages": [{"content": name}] * (index % 2 + 1)} for index, name in enumerate(IRIS)]
    mlflow.pyfunc.save_model(path, python_model=Chat(), input_example=rows[0], **SAVING)
    answers = [json.dumps(predict(path, row)["choices"]) for row in rows]
    return {"messages": [json.dumps(row["messages"]) for row in rows]}, {"choices": answers}


class Centring(mlflow.pyfunc.PythonModel):
    """A row's answer depends on the other rows."""

    def predict(self, context, model_input):
        return (model_input["size"] - model_input["size"].mean()).to_numpy()


def centring(path):
    rows = _mixed()[1][["species", "size"]]
    signature = infer_signature(rows, Centring().predict(None, rows))
    mlflow.pyfunc.save_model(path, python_model=Centring(), signature=signature, input_example=rows, **SAVING)
    return columns(rows), {}


def plain(value):
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.isoformat() if isinstance(value, pd.Timestamp) else value.tolist()


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    for name in sys.argv[2:]:
        inputs, outputs = globals()[name](name)
        Path(f"{name}.json").write_text(json.dumps({"inputs": inputs, "outputs": outputs}, default=plain))
