"""Train XGBoost and LightGBM models on scikit-learn's bundled data, and save what each library predicts.

Run with a Python that has the libraries, in the folder to fill. Each model gets a folder, and NAME.npz beside
it has `rows`, `answer` and, for a classifier, `classes`. Arguments name the libraries to use.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn import datasets

ROUNDS = 12
STOPPING = {"early_stopping_rounds": 5}


def load(loader):
    """Return rows with missing values and zeros, of which models see only every other one."""
    rows, target = loader(return_X_y=True)
    chance = np.random.RandomState(0).uniform(size=rows.shape)
    return np.where(chance < 0.05, np.nan, np.where(chance > 0.97, 0, rows)).astype(np.float32), target


CANCER, WINE, DIABETES = map(load, (datasets.load_breast_cancer, datasets.load_wine, datasets.load_diabetes))
# Each pixel has one of 17 shades, which serve as categories.
DIGITS = load(datasets.load_digits)
GRADES = DIABETES[0], DIABETES[1] // 100
TWO_TARGETS = DIABETES[0], np.stack([DIABETES[1], -DIABETES[1]], axis=1)


def save(name, filename, write, rows, answer, classes=None):
    Path(name).mkdir()
    write(f"{name}/{filename}")
    np.savez(f"{name}.npz", rows=rows, answer=answer, **({} if classes is None else {"classes": classes}))


def as_probabilities(answer):
    return answer if answer.ndim == 2 else np.stack([1 - answer, answer], axis=1)


def xgboost_models():
    import xgboost

    version = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
    filename = "model.json" if version >= (1, 0) else "model.bst"

    def booster(name, data, objective, filename=filename, types=None, stops=False, **parameters):
        rows, target = data
        typed = {"feature_types": types, "enable_categorical": True} if types else {}
        training = xgboost.DMatrix(rows[::2], target[::2], **typed)
        if objective.startswith("rank:"):
            training.set_group([len(rows[::2])])
        stopping = (
            {"evals": [(xgboost.DMatrix(rows[1::2], target[1::2]), "rest")], **STOPPING} if stops else {}
        )
        parameters = {"objective": objective, "nthread": 1, **parameters}
        model = xgboost.train(parameters, training, 99 if stops else ROUNDS, verbose_eval=False, **stopping)
        # Before 1.0, DART also drops trees from a prediction unless it is given a limit.
        limit = {"ntree_limit": ROUNDS} if name == "dart" and version < (1, 0) else {}
        answer, classes = model.predict(xgboost.DMatrix(rows, **typed), **limit), None
        if objective in ("binary:logistic", "multi:softprob"):
            answer = as_probabilities(answer)
            classes = answer.argmax(axis=1)
        save(f"xgboost-{name}", filename, model.save_model, rows, answer, classes)

    booster("binary", CANCER, "binary:logistic")
    booster("bst", WINE, "multi:softprob", "model.bst", num_class=3)
    booster("softmax", WINE, "multi:softmax", "trees", num_class=3)
    booster("forest", WINE, "multi:softprob", num_class=3, num_parallel_tree=3, subsample=0.7)
    booster("dart", DIABETES, "reg:squarederror", "a.model", booster="dart", rate_drop=0.3)
    booster("pruned", DIABETES, "reg:squarederror", "a.xgb", tree_method="exact", gamma=9000)
    booster("stopped", DIABETES, "reg:squarederror", stops=True)
    booster("rank", GRADES, "rank:ndcg")
    booster("linear", DIABETES, "reg:squarederror", booster="gblinear")
    for objective in ("count:poisson", "reg:tweedie", "reg:gamma", "survival:cox"):
        booster(objective.partition(":")[2], DIABETES, objective)
    for objective in ("binary:logitraw", "binary:hinge", "reg:logistic"):
        booster(objective.partition(":")[2], CANCER, objective, base_score=0.3)
    if version >= (1, 7):
        types = ["c", "q"] * 32
        booster("categories", DIGITS, "multi:softprob", "a.ubj", types, num_class=10, tree_method="hist")
        booster("absolute", DIABETES, "reg:absoluteerror")
        booster("targets", TWO_TARGETS, "reg:squarederror")
        (rows, target), model = WINE, xgboost.XGBClassifier(learning_rate=1, n_jobs=1, **STOPPING)
        model.fit(rows[::2], target[::2], eval_set=[(rows[1::2], target[1::2])], verbose=False)
        save(
            "xgboost-estimator",
            "a.bst",
            model.save_model,
            rows,
            model.predict_proba(rows),
            model.predict(rows),
        )
    if version >= (2, 0):
        booster("quantile", DIABETES, "reg:quantileerror", quantile_alpha=0.9)
        booster("vectors", WINE, "multi:softprob", num_class=3, multi_strategy="multi_output_tree")


def lightgbm_models():
    import lightgbm

    def booster(name, data, objective, filename="model.txt", categories="auto", **parameters):
        rows, target = data
        group = [len(rows[::2])] if objective == "lambdarank" else None
        training = lightgbm.Dataset(rows[::2], target[::2], group=group, categorical_feature=categories)
        parameters = {"objective": objective, "num_threads": 1, "verbose": -1, **parameters}
        model = lightgbm.train(parameters, training, ROUNDS)
        answer, classes = model.predict(rows), None
        if objective in ("binary", "cross_entropy", "multiclass", "multiclassova"):
            answer = as_probabilities(answer)
            classes = answer.argmax(axis=1)
        save(f"lightgbm-{name}", filename, model.save_model, rows, answer, classes)

    booster("binary", CANCER, "binary", sigmoid=2.5)
    booster("entropy", CANCER, "cross_entropy")
    booster("lambda", CANCER, "cross_entropy_lambda")
    booster("bst", WINE, "multiclass", "model.bst", num_class=3)
    booster("ova", WINE, "multiclassova", "trees", num_class=3, sigmoid=0.5)
    booster("forest", WINE, "multiclass", num_class=3, boosting="rf", bagging_freq=1, bagging_fraction=0.8)
    booster("categories", DIGITS, "multiclass", categories=list(range(0, 64, 2)), num_class=10)
    booster("dart", DIABETES, "regression", boosting="dart", drop_rate=0.5)
    booster("sqrt", DIABETES, "regression", reg_sqrt=True)
    booster("tweedie", DIABETES, "tweedie")
    booster("complete", DIABETES, "quantile", use_missing=False)
    booster("rank", GRADES, "lambdarank")
    booster("constant", DIABETES, "regression", min_gain_to_split=1e30)
    booster("zeros", DIGITS, "regression", zero_as_missing=True)
    if int(lightgbm.__version__.split(".")[0]) >= 4:
        booster("linear", DIABETES, "regression", linear_tree=True)


if __name__ == "__main__":
    for library in sys.argv[1:]:
        {"xgboost": xgboost_models, "lightgbm": lightgbm_models}[library]()
