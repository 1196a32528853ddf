"""Errors of the runner for MLflow's models."""

from modelpact.contract import catalogue as codes
from modelpact.contract.symptoms.symptom import SHAPE, TENSOR, Symptom

_CORRECT = (
    "if MLmodel has a signature, it is untrue: save the model again with signature=infer_signature(X, "
    "prediction), and run `modelpact init` again; otherwise correct spec.contract"
)

MLFLOW_REQUEST = (
    Symptom(
        codes.DTYPE_MISMATCH,
        rf"the MLflow model gives {TENSOR} as (?P<observed>[\w ]{{1,80}}), "
        r"and not as (?P<expected>\w{1,8})",
        "{tensor} is stated as {expected}, but the MLflow model gives {observed}",
        _CORRECT,
    ),
    Symptom(
        codes.SHAPE_MISMATCH,
        rf"the MLflow model gives {TENSOR} the shape (?P<observed>{SHAPE}), and not (?P<expected>{SHAPE})",
        "{tensor} is stated as {expected}, but the MLflow model gives {observed}",
        _CORRECT,
    ),
    Symptom(codes.OUTPUT_MISSING, rf"the MLflow model has no output {TENSOR}", fix=_CORRECT),
)

MLFLOW_LOAD = (
    Symptom(
        codes.LOAD_FAILED,
        r"the MLflow model's outputs could not be learnt from a prediction: (?P<why>[^\n]{0,400})",
        "the model's files do not state its outputs, and a prediction to learn them failed with {why}",
        "declare spec.contract, or save the model again with a signature or an input example",
    ),
)
