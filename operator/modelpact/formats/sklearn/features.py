"""Work out what an estimator takes, by following each column through its steps."""

from dataclasses import dataclass, field
from typing import Any

from modelpact.api.contract import DType
from modelpact.formats.pickles.arrays import as_array, as_list, length, scalar
from modelpact.formats.pickles.objects import Global, Instance, follow
from modelpact.formats.pickles.reading import KEPT_ITEMS
from modelpact.formats.sklearn import boosters, typical
from modelpact.formats.sklearn.estimators import ESTIMATOR_PACKAGES, members_of, named_parts, steps_of

# No more columns than this are followed one by one. A wider input is a matrix of numbers.
MAX_FOLLOWED = KEPT_ITEMS
_TEXT_VECTORIZERS = ("CountVectorizer", "TfidfVectorizer", "HashingVectorizer")
# NumPy's functions that take only numbers. Others, such as ravel, are given text too.
_ARITHMETIC = ("log", "log1p", "log2", "log10", "exp", "expm1", "sqrt", "cbrt", "square", "absolute", "tanh")
# These give each member other columns than they take.
_PICKING_COLUMNS = ("Bagging", "IsolationForest", "RFE", "Chain", "SelectFromModel")


@dataclass(eq=False)
class Column:
    """One column of the input, and what the steps that read it tell of it."""

    name: str
    # None until a step shows it.
    dtype: DType | None = None
    is_used: bool = False
    # Its dtype was told by a step behind code that may have changed it, or by no step.
    is_assumed: bool = False
    categories: list[Any] = field(default_factory=list)
    # The categories are only the first of more, or any other value is an error.
    has_more_categories: bool = False
    refuses_others: bool = False
    # It is passed with pandas' dtype `category`.
    is_categorical: bool = False
    # The values that stand for a missing text: none, or else NaN or None.
    missing: list[float | None] = field(default_factory=list)
    typical: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Features:
    """What an estimator takes: a table of columns, or one text a row."""

    count: int
    # Empty if there are more than MAX_FOLLOWED.
    columns: list[Column]
    # How the estimator is called: with an `array`, a `frame`, `texts`, a `series` of texts, or `records`.
    form: str
    # The first step, if it states no columns, so that these are those of a later step.
    silent_step: str | None = None
    float_dtype: DType = DType.FP64
    # The columns have the names that they had in training.
    is_named: bool = False
    # The positions of the columns that hold a category as its code.
    coded: tuple[int, ...] = ()

    @property
    def is_text(self) -> bool:
        return self.form in ("texts", "series")


def features_of(estimator: Instance) -> Features | None:
    """Return what an estimator takes, or None if no step of it tells."""
    steps = steps_of(estimator)
    for step in steps:
        if not (stated := _stated_input(step)):
            continue
        count, names, form = stated
        is_named, coded = form == "frame", boosters.coded_columns(step)
        names = names or [f"x{index}" for index in range(count if count <= MAX_FOLLOWED else 0)]
        columns = [Column(name) for name in names]
        if form == "records":
            _read_records(step, columns)
        elif coded:
            form = "array"  # In a DataFrame, XGBoost would insist on the categories themselves.
            _note_numbers(step, columns)
        else:
            _follow_steps(steps[steps.index(step) :], columns)
        if form == "texts":
            columns[0].typical[:0] = typical.telling_texts(step, steps[-1])
        silent = None if step is steps[0] else steps[0].origin.name
        for column in columns:
            # A silent step may read a column that a later one drops.
            column.is_used |= bool(silent or coded)
            column.is_assumed |= column.is_used and not column.dtype
        # Code that cleans texts may loop over them or use pandas' methods, and a Series allows both.
        form = "series" if silent and form == "texts" else form
        return Features(count, columns, form, silent, _float_dtype(steps[-1]), is_named, tuple(coded))
    return None


def _stated_input(step: Instance) -> tuple[int, list[str], str] | None:
    """Return the number of columns that a step was fitted on, their names if it has any, and the form."""
    if step.origin.name in _TEXT_VECTORIZERS:
        return 1, ["text"], "texts"
    if step.origin.name == "DictVectorizer":
        names = list(_record_fields(step))
        is_whole = length(step.get("feature_names_")) == len(as_list(step.get("feature_names_")))
        return (len(names), names, "records") if names and is_whole else None
    if count := _count(step):
        names = _names(step)
        return (count, names, "frame") if len(names) == count <= MAX_FOLLOWED else (count, [], "array")
    # A wrapper often has the count only as a property, which reads it from its first member.
    first = steps_of(next(iter(members_of(step)), None))
    return _stated_input(first[0]) if first else None


def _count(step: Instance) -> int | None:
    """Return the number of columns. Before 0.24, scikit-learn stated it in many ways or not at all."""
    weights = as_array(step.get("coef_", "support_vectors_", "cluster_centers_", "scale_", "_fit_X"))
    last_index = "".join(boosters.lightgbm_header(step, "max_feature_idx"))[:9]
    counts = (
        scalar(step.get("n_features_in_", "_n_features_in", "n_features_", "_n_features")),
        boosters.booster_number(step, "num_feature"),
        last_index.isdecimal() and int(last_index) + 1,
        weights and weights.shape and weights.shape[-1],
    )
    return next((count for count in counts if type(count) is int and 0 < count < 2**31), None)


def _names(step: Instance) -> list[str]:
    names = as_list(step.get("feature_names_in_", "_feature_names_in"))
    names = names or boosters.xgboost_texts(step, "feature_names")
    # LightGBM makes up names for the columns of an array.
    if not names and (header := boosters.lightgbm_header(step, "feature_names"))[:1] != ["Column_0"]:
        names = header
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


def _float_dtype(step: Instance) -> DType:
    """KMeans that was fitted on FP32 takes nothing else."""
    centres = as_array(step.get("cluster_centers_"))
    return DType.FP32 if centres and centres.element.size == 4 else DType.FP64


def _follow_steps(steps: list[Instance], columns: list[Column]) -> list[Column]:
    """Note what each step tells of the columns that reach it. Returns those that leave the last unchanged."""
    for step in steps:
        if _count(step) not in (None, len(columns)):
            # Code before it has added or removed columns.
            by_name = {column.name: column for column in columns}
            columns = [by_name.get(name) or Column(name) for name in _names(step)]
        columns = _follow(step, columns)
    return columns


def _follow(step: Instance, columns: list[Column]) -> list[Column]:
    """Follow the columns through one step. In the result, a new Column stands for each that is computed."""
    name = step.origin.name
    if name == "ColumnTransformer":
        return _follow_by_column(step, columns)
    members = members_of(step)
    if members and not any(word in name for word in _PICKING_COLUMNS) and not typical.is_forest(step):
        for member in members:
            _follow_steps(steps_of(member), columns)
        return []
    if isinstance(encoder := step.get("_preprocessor"), Instance):
        # HistGradientBoosting encodes its categories itself, and only checks the other columns.
        unsure = [column for column in columns if column.is_assumed]
        _follow(encoder, columns)
        for column in columns:
            column.is_assumed = column in unsure
    for column in columns:
        column.is_used = True
    if name == "FunctionTransformer" and not step.get("func"):
        return columns
    if name == "FunctionTransformer" and _is_arithmetic(step.get("func")):
        for column in columns:
            column.dtype = column.dtype or DType.FP64
    if coded := boosters.coded_columns(step):
        _note_named_categories(step, columns, coded)
    is_unread = name == "FunctionTransformer" or coded
    if is_unread or step.origin.package not in ESTIMATOR_PACKAGES:
        for column in columns:
            column.is_assumed |= not column.dtype
        return columns
    if name == "SimpleImputer":
        return _follow_imputer(step, columns)
    if name in _TEXT_VECTORIZERS:
        for column in columns:
            column.dtype, column.typical = DType.BYTES, column.typical or typical.texts(step)
    elif categories := as_list(step.get("categories_")):
        is_strict = step.get("handle_unknown") == "error"
        for column, listed in zip(columns, categories, strict=False):
            _note_categories(column, listed, is_strict=is_strict)
    else:
        _note_numbers(step, columns)
    return []


def _is_arithmetic(function: Any) -> bool:
    return isinstance(function, Global) and function.package == "numpy" and function.name in _ARITHMETIC


def _follow_by_column(step: Instance, columns: list[Column]) -> list[Column]:
    """Follow each part of a ColumnTransformer."""
    indices, slices = step.get("_transformer_to_input_indices"), step.get("output_indices_")
    by_name, outputs = {column.name: column for column in columns}, list[Column]()
    for transformer, *selected, name in named_parts(step.get("transformers_")):
        if transformer == "drop" or not isinstance(name, str):
            continue
        listed = indices.get(name) if isinstance(indices, dict) else next(iter(selected), None)
        keys = [listed] if isinstance(listed, str | int) else as_list(listed)
        chosen = [by_name[key] for key in keys if isinstance(key, str) and key in by_name]
        chosen += [columns[key] for key in keys if type(key) is int and 0 <= key < len(columns)]
        if not chosen:
            continue
        passed = _follow_steps(steps_of(transformer), chosen)
        for column in passed:
            column.is_used = True
        match slices.get(name) if isinstance(slices, dict) else None:
            case Instance(arguments=(start, stop, _)) if type(scalar(start)) is type(scalar(stop)) is int:
                width = min(scalar(stop) - scalar(start), MAX_FOLLOWED - len(outputs))
                outputs += passed if len(passed) == width else [Column("") for _ in range(width)]
    return outputs


def _follow_imputer(step: Instance, columns: list[Column]) -> list[Column]:
    """An imputer passes its columns on. What it fills in shows which of them are text."""
    fills, marker = as_list(step.get("statistics_")), step.get("missing_values")
    for column, fill in zip(columns, fills, strict=False):
        # A constant is the same for every column, whatever that holds.
        if step.get("strategy") != "constant" and isinstance(fill, str):
            column.dtype = DType.BYTES
        elif step.get("strategy") in ("mean", "median"):
            column.dtype = column.dtype or DType.FP64
        if not isinstance(marker, str):
            column.missing = [None if marker is None else float("nan")]
    added = length(follow(step, "indicator_", "features_")) or 0
    return [*columns, *(Column("") for _ in range(min(added, len(columns))))]


def _note_categories(column: Column, listed: Any, *, is_strict: bool) -> None:
    values = as_list(listed)
    # Only NaN is not equal to itself.
    column.missing = column.missing or [value for value in values if value is None or value != value][:1]
    known = [value for value in values if isinstance(value, str | int | float) and value == value]
    kinds = {type(value) for value in known}
    if str in kinds:
        # An imputer's constant may stand among numbers, and numbers among texts.
        dtype, known = DType.BYTES, [value for value in known if isinstance(value, str)]
    else:
        dtype = DType.BOOL if kinds == {bool} else DType.INT64 if kinds == {int} else DType.FP64
    column.dtype = column.dtype or dtype
    column.is_assumed |= not known or (str in kinds and len(kinds) > 1)
    if not column.categories or (is_strict and not column.refuses_others):
        column.categories, column.refuses_others = known, is_strict
        column.has_more_categories = length(listed) != len(values)


def _note_numbers(step: Instance, columns: list[Column]) -> None:
    """Note that a step takes numbers, but for the columns that LightGBM takes as categories."""
    for index, listed in boosters.lightgbm_categories(step).items():
        if 0 <= index < len(columns):
            _note_categories(columns[index], listed, is_strict=False)
            _note_pandas_category(columns[index])
    for column, values in zip(columns, typical.numbers(step, len(columns)), strict=True):
        column.dtype, column.typical = column.dtype or DType.FP64, column.typical or values


def _note_named_categories(step: Instance, columns: list[Column], coded: list[int]) -> None:
    """Note what XGBoost takes in a DataFrame, if it has kept the texts of all its categories."""
    categories = boosters.xgboost_categories(step)
    if [*categories] != coded:
        return
    for index, column in enumerate(columns):
        if index not in categories:
            column.dtype = column.dtype or DType.FP64
        elif not column.is_assumed:  # Code before it may have made these categories from other values.
            column.dtype, column.categories, column.refuses_others = DType.BYTES, categories[index], True
            _note_pandas_category(column)


def _note_pandas_category(column: Column) -> None:
    """A booster takes a missing category, whether or not its training had one."""
    column.is_categorical, column.missing = True, column.missing or [float("nan")]


def _record_fields(step: Instance) -> dict[str, list[str]]:
    """Return the fields that a DictVectorizer knows, each with its categories if it is text."""
    fields: dict[str, list[str]] = {}
    separator = step.get("separator")
    for feature in as_list(step.get("feature_names_")):
        if isinstance(feature, str) and isinstance(separator, str) and separator:
            name, is_category, category = feature.partition(separator)
            fields.setdefault(name, []).extend([category] * bool(is_category))
    return fields


def _read_records(step: Instance, columns: list[Column]) -> None:
    for column, categories in zip(columns, _record_fields(step).values(), strict=True):
        column.is_used, column.categories = True, list(categories)
        column.dtype = DType.BYTES if categories else DType.FP64
