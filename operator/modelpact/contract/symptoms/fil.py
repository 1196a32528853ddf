"""Errors from the FIL backend, and from treelite in it. Most come of a config that was written by hand."""

from modelpact.contract import catalogue as codes
from modelpact.contract.symptoms.symptom import Symptom

_LET_MODELPACT = "serve the model's file with no config.pbtxt, as the format xgboost or lightgbm"

FIL_LOAD = (
    Symptom(
        codes.LOAD_FAILED,
        r"Required parameter (?P<key>is_classifier|output_class|threshold) not found in config",
        "the FIL backend needs the parameter {key}",
        f"add it to the config (is_classifier was output_class before Triton 25.09), or {_LET_MODELPACT}",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"Expected 'true' or 'false' for parameter '(?P<key>\w{1,64})', got: '(?P<observed>[^']{0,64})'",
        "the parameter {key} is '{observed}', but the FIL backend takes only true or false",
        "write it in lower case, as true or false",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"(?<![\w.-])(?P<observed>[\w.-]{1,64}) not recognized as a valid serialization format",
        "the FIL backend has no model_type {observed}",
        "use xgboost_json, xgboost_ubj (from Triton 24.10), xgboost, lightgbm or treelite_checkpoint",
    ),
    Symptom(
        codes.ARTIFACT_LAYOUT,
        (
            r'Path "[^"]{0,400}/(?P<file>xgboost\.(model|json|ubj)|model\.txt)" does not exist',
            r'Could not open model file "[^"]{0,400}/(?P<file>checkpoint\.tl)"',
        ),
        "the FIL backend looks for {file}, as the config's model_type tells it to, and there is no such file",
        f"correct model_type, or rename the file; or {_LET_MODELPACT}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r'(Unrecognized XGBoost objective: |Unknown objective name: ")(?P<observed>[\w:]{1,64})',
        "the server's FIL backend does not know the objective {observed}",
        f"set {{settings}}.image to a newer one, or {_LET_MODELPACT}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"(?m)(Error|Unknown|Internal): sto[if];?$",
        "the FIL backend cannot read a number in the file, as happens with XGBoost 3.1 and later",
        f"set {{settings}}.image to a newer one, or {_LET_MODELPACT}",
    ),
    Symptom(
        codes.LOAD_FAILED,
        r"could not be parsed as XGBoost model|Ill-formed (XGBoost|LightGBM) model"
        r"|Invalid XGBoost model file",
        "the FIL backend cannot read the file: it is damaged, is not of the config's model_type, or has "
        "fields from a newer release of its library",
        f"correct model_type; or {_LET_MODELPACT}, which also says what the file is",
    ),
    Symptom(
        codes.UNSUPPORTED_TENSOR,
        r"Multi-target model not supported",
        "the model predicts several numbers for a row, and the FIL backend serves only one, or classes",
        "train a model for each; or save the model with joblib.dump, and serve that as the format sklearn",
    ),
)

FIL_REQUEST = (
    Symptom(
        codes.DTYPE_MISMATCH,
        r"incorrect type (?P<expected>\w{1,8}) for input with required type (?P<observed>FP32)",
        "the config's input is {expected}, but the FIL backend takes only {observed}",
        "set its dtype to {observed}",
    ),
    Symptom(
        codes.RUNTIME_TOO_OLD,
        r"Post-processor named 'max_index' not found",
        "on the CPU, the FIL backend of Triton 24.03 to 25.08 fails every request for one of several classes",
        "use an image of 25.09 or later, or have the model answer with probabilities",
    ),
)
