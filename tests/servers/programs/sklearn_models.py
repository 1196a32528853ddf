"""Fit models on scikit-learn's bundled data, and save each with rows and with its own answers to them.

Usage: sklearn_models.py FOLDER [NAME...]. It runs in an environment that has the libraries.
"""

import json
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

METHODS = ("predict", "predict_proba", "decision_function", "transform")
WINE, GRAPE = datasets.load_wine(return_X_y=True)
CANCER, BENIGN = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
PATIENTS, PROGRESS = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
# The lines of two data sets' descriptions.
LINES = {
    line.strip(): name
    for name in ("wine", "digits")
    for line in getattr(datasets, f"load_{name}")().DESCR.splitlines()
    if len(line.split()) > 3
}
MIXED = PATIENTS[["age", "bmi", "bp"]].assign(
    sex=PATIENTS.sex.map({1: "female", 2: "mâle"}).mask(PATIENTS.index % 7 == 0),
    bp=PATIENTS.bp.mask(PATIENTS.index % 5 == 0),
    band=PATIENTS.s4.round().astype(int),
    is_high=PATIENTS.s6 > 90,
    note="not used",
)


def by_column():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "bmi", "bp"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["sex"]),
        (OneHotEncoder(handle_unknown="ignore"), ["band", "is_high"]),
    )


def search():
    model = make_pipeline(by_column(), LogisticRegression())
    return GridSearchCV(model, {"logisticregression__C": [0.1, 1]}, cv=KFold(2))


def with_pickle(model, folder):
    (folder / "model.pkl").write_bytes(pickle.dumps(model, 5))


def with_joblib(model, folder):
    joblib.dump(model, folder / "model.joblib", compress=3)


def with_skops(model, folder):
    import skops.io

    skops.io.dump(model, folder / "model.skops")


def with_cloudpickle(model, folder):
    import cloudpickle

    (folder / "model.pkl").write_bytes(cloudpickle.dumps(model))


def in_dict(model, folder):
    with_joblib({"model": model}, folder)


def boosted(library, name, **settings):
    return getattr(__import__(library), name)(n_estimators=10, **settings)


def sampled():
    from imblearn import over_sampling, pipeline

    return pipeline.make_pipeline(StandardScaler(), over_sampling.SMOTE(), LogisticRegression())


CATEGORICAL = MIXED.drop(columns="note").astype({"sex": "category"})
TEXTS, TOPICS = list(LINES), list(LINES.values())
# By name: what makes the estimator, its rows, its target, and how it is saved.
MODELS = {
    "forest": (lambda: RandomForestClassifier(10, n_jobs=-1), CANCER, BENIGN == 1, with_joblib),
    "kernel": (lambda: make_pipeline(StandardScaler(), SVC()), WINE, np.array([*"abc"])[GRAPE], with_pickle),
    "boosting": (lambda: GradientBoostingRegressor(n_estimators=10), PATIENTS, PROGRESS, with_pickle),
    "histograms": (lambda: HistGradientBoostingClassifier(max_iter=10), CATEGORICAL, PROGRESS > 140, in_dict),
    "targets": (Ridge, *datasets.load_linnerud(return_X_y=True), with_joblib),
    "clusters": (lambda: KMeans(3), WINE.astype(np.float32), None, with_joblib),
    "outliers": (lambda: IsolationForest(n_estimators=10), WINE, None, with_joblib),
    "sparse": (TfidfVectorizer, TEXTS, None, with_joblib),
    "text": (lambda: make_pipeline(TfidfVectorizer(), LinearSVC()), TEXTS, TOPICS, with_joblib),
    "table": (search, MIXED, np.where(PROGRESS > 140, "worse", "better"), with_joblib),
    "records": (
        lambda: make_pipeline(DictVectorizer(), Ridge()),
        MIXED[["age", "sex"]].dropna().head(100).to_dict("records"),
        PROGRESS[:100],
        with_pickle,
    ),
    "labels": (
        KNeighborsClassifier,
        WINE,
        np.stack([GRAPE == 0, WINE[:, 0] > 13], 1).astype(int),
        with_joblib,
    ),
    "skops": (search, MIXED, PROGRESS > 140, with_skops),
    "cloudpickle": (
        lambda: make_pipeline(FunctionTransformer(lambda rows: np.log1p(abs(rows))), Ridge()),
        WINE,
        GRAPE,
        with_cloudpickle,
    ),
    "xgboost": (lambda: boosted("xgboost", "XGBClassifier"), WINE, GRAPE, with_joblib),
    "lightgbm": (
        lambda: boosted("lightgbm", "LGBMRegressor", verbose=-1),
        CATEGORICAL,
        PROGRESS,
        with_joblib,
    ),
    "unscaled-kernel": (SVC, CANCER.to_numpy(), BENIGN, with_joblib),
    "unscaled-linear": (lambda: LogisticRegression(max_iter=5000), CANCER, BENIGN, with_joblib),
    "bayes": (GaussianNB, WINE, GRAPE, with_pickle),
    "counts": (lambda: make_pipeline(CountVectorizer(), MultinomialNB()), TEXTS, TOPICS, with_pickle),
    "pixels": (lambda: MLPClassifier(16, max_iter=30), *datasets.load_digits(return_X_y=True), with_joblib),
    "encoder": (by_column, MIXED, None, with_joblib),
    "imblearn": (sampled, CANCER, BENIGN, with_joblib),
}


def as_columns(rows):
    """Return the rows by column. A missing text is empty, as a client sends it."""
    frame = pd.DataFrame(rows)
    texts = frame.select_dtypes(exclude=["number", "bool"]).columns
    frame[texts] = frame[texts].astype(object).fillna("")
    return {str(name): frame[name].tolist() for name in frame}


def save(name, folder):
    make, rows, target, write = MODELS[name]
    model = make().fit(rows, target)
    (folder / name).mkdir(parents=True)
    write(model, folder / name)
    sample = rows[:: max(len(rows) // 20, 1)]
    answers = {method: getattr(model, method)(sample) for method in METHODS if hasattr(model, method)}
    dense = {
        key: np.array(value.toarray() if hasattr(value, "toarray") else value)
        for key, value in answers.items()
    }
    known = {"columns": as_columns(sample), "answers": {key: value.tolist() for key, value in dense.items()}}
    (folder / f"{name}.json").write_text(json.dumps(known))


if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        np.random.seed(0)
        save(name, Path(sys.argv[1]))
