"""Errors from a request."""

from modelpact.contract import catalogue as codes
from modelpact.contract.openvino import SERVE_UNBATCHED
from modelpact.contract.symptoms.fil import FIL_REQUEST
from modelpact.contract.symptoms.mlflow import MLFLOW_REQUEST
from modelpact.contract.symptoms.pickles import saved_with_other_version
from modelpact.contract.symptoms.symptom import NEWER_PADDLE, SHAPE, TENSOR, N, Symptom, wrong_dtype

MODEL = r"'[^']{0,256}'"

REQUEST = (
    saved_with_other_version(codes.INFERENCE_FAILED),
    *MLFLOW_REQUEST,
    *FIL_REQUEST,
    Symptom(
        codes.WRONG_CONTENTS_FIELD,
        rf"unexpected explicit tensor data for input tensor {TENSOR} for model {MODEL} of type "
        r"'(?P<observed>\w{1,8})', expected datatype '(?P<expected>\w{1,8})'",
        "{tensor} is {expected}, so its values belong in {expected_field}, but the client filled "
        "{observed_field}",
        "put the values in {expected_field}; `modelpact client` prints working code",
    ),
    Symptom(
        codes.WRONG_CONTENTS_FIELD,
        r"unexpected explicit tensor data|contents field must not be specified when using raw_input",
        "the client put an input's values in the wrong contents field, or in two",
    ),
    Symptom(
        codes.BATCH_ROWS_LOST,
        rf"failed to split the output tensor {TENSOR}\D{{0,100}}(?P<expected>{N}) in model output, got "
        rf"(?P<observed>{N})",
        "the first axis of {tensor} is not the batch: the model gave {observed} rows for {expected}",
        "turn batching off, or pad the outputs to [batch, K, ...]; if the model was traced, len(x) or a loop "
        "over the rows may have fixed its batch at {observed}",
    ),
    Symptom(codes.BATCH_ROWS_LOST, r"failed to split the output tensor"),
    Symptom(
        codes.DTYPE_MISMATCH,
        rf"inference input {TENSOR} data-type is '(?P<observed>\w{{1,8}})', but model ({MODEL} )?expects "
        r"'(?P<expected>\w{1,8})'",
        "{tensor} was sent as {observed}, but the model takes {expected}",
        "send it as {expected}",
    ),
    wrong_dtype(
        rf"expects datatype (?P<expected>\w{{1,20}}) for output {TENSOR}, model provides "
        rf"(?P<observed>\w{{1,20}})",
    ),
    Symptom(
        codes.DTYPE_MISMATCH,
        r"Unexpected input data type\. Actual: \(+tensor\((?P<observed>\w{1,12})\)+ ?, expected: "
        r"\(+tensor\((?P<expected>\w{1,12})",
        "an input was sent as {observed}, but the model takes {expected}",
        "send it as {expected}",
    ),
    Symptom(
        codes.SHAPE_MISMATCH,
        rf"unexpected shape for input {TENSOR} for model {MODEL}\. Expected (?P<expected>{SHAPE}), got "
        rf"(?P<observed>{SHAPE})",
        "{tensor} was sent as {observed}, but the model takes {expected}",
        "send it as {expected}, where -1 is any size",
    ),
    Symptom(
        codes.RANK_MISMATCH,
        rf"Invalid rank for input: (?P<tensor>\S{{1,256}}) Got: (?P<observed>{N}) Expected: "
        rf"(?P<expected>{N})",
        "{tensor} was sent with {observed} axes, but the model takes {expected}",
    ),
    Symptom(
        codes.SHAPE_MISMATCH,
        r"Got invalid dimensions for input: (?P<tensor>\S{1,256})",
        "{tensor} was sent with sizes that the model does not take",
    ),
    Symptom(
        codes.SHAPE_MISMATCH,
        rf"input {TENSOR} batch size does not match other inputs",
        "{tensor} was sent with another number of rows than the other inputs",
        "send the same number of rows in every input",
    ),
    Symptom(
        codes.INPUT_UNDECLARED,
        rf"unexpected inference input {TENSOR} for model",
        "the request has an input {tensor}, which the model does not",
        "send only the inputs that status.signature lists",
    ),
    Symptom(
        codes.INPUT_UNDECLARED,
        r"Invalid (?:Feed Input Name|input name): ?(?P<tensor>[^\s\"]{1,256})",
        "the request has an input {tensor}, which the model does not",
        "use the model's own input names",
    ),
    Symptom(
        codes.INPUT_MISSING,
        (rf"missing required input\(s\) \[{TENSOR}", r"Missing Input: (?P<tensor>[^\s\"]{1,256})"),
        "the request lacks the input {tensor}",
    ),
    Symptom(
        codes.INPUT_MISSING,
        rf"expected (?P<expected>{N}) inputs but got (?P<observed>{N}) inputs",
        "the request has {observed} inputs, but the model takes {expected}",
    ),
    Symptom(codes.INPUT_MISSING, r"expected number of inputs between"),
    Symptom(
        codes.OUTPUT_MISSING,
        rf"unexpected inference output {TENSOR} for model",
        "the request asks for an output {tensor}, which the model does not have",
        "ask only for the outputs that status.signature lists",
    ),
    Symptom(
        codes.OUTPUT_MISSING,
        r"Invalid [Oo]utput [Nn]ame: ?(?P<tensor>[^\s\"]{1,256})",
        "the request asks for an output {tensor}, which the model does not have",
        "use the model's own output names",
    ),
    Symptom(
        codes.OUTPUT_MISSING,
        r"The output (?P<tensor>\S{1,256}) in the model configuration refers to an output index which "
        rf"doesn't exist\. This model has (?P<count>{N}) outputs",
        "the contract has an output {tensor}, but the model gives only {count}",
    ),
    Symptom(
        codes.UNSUPPORTED_TENSOR,
        r"is a scalar which is not supported|must be of type Tensor(,| or) List\[str\]",
        fix="wrap the module so that forward returns tensors with at least one axis, and export it again",
    ),
    Symptom(
        codes.BATCH_LIMIT_MISMATCH,
        rf"batch-size must be <= (?P<observed>{N})",
        "the request has more rows than the server's limit of {observed}",
        "send at most {observed} rows, or raise the limit",
    ),
    Symptom(
        codes.BATCH_LIMIT_MISMATCH,
        rf"expected requests with batch size '(?P<expected>{N})', got '(?P<observed>{N})'",
        "the OpenVINO backend takes only batches of exactly {expected} rows, and this one has {observed}",
        SERVE_UNBATCHED,
    ),
    # Not ShapeMismatch: the config allows the size, and where the contract has no bound another is tried.
    Symptom(
        codes.INFERENCE_FAILED,
        rf"request specifies invalid shape for input {TENSOR}.{{0,400}}?shape of dimension (?P<axis>{N}) to "
        rf"be between (?P<least>{N}) and (?P<most>{N}) but received (?P<observed>{N})",
        "axis {axis} of {tensor} was sent with the size {observed}, but the plan's optimisation profile "
        "allows {least} to {most}",
        "bound that axis from {least} to {most} in spec.contract.dimensions, or build the plan with a wider "
        "profile",
    ),
    Symptom(
        codes.ENCODING_UNSUPPORTED,
        r"(?:receiving|sending) (?P<dtype>[BF][FP]16) data via JSON is not supported",
        "{dtype} cannot travel as JSON",
    ),
    Symptom(
        codes.MESSAGE_TOO_LARGE,
        rf"message larger than max \((?P<observed>{N}) vs\. (?P<expected>{N})\)",
        "a gRPC message of {observed} bytes is over the limit of {expected}",
        "send less at once, or raise grpc.max_receive_message_length in the client",
    ),
    Symptom(
        codes.MESSAGE_TOO_LARGE,
        r"exceeds the maximum allowed (value|input size)",
        fix="send less at once, use gRPC, or raise Triton's --http-max-input-size",
    ),
)

# For errors that a person pastes. These only guess at the cause, so a probe reports the failure as it is.
PASTED = (
    Symptom(
        codes.INFERENCE_FAILED,
        rf"Axis should be less than {N}",
        'Paddle failed with "{summary}", as it does when a model from 2.5 or later, which has 0-D tensors, '
        "runs on an older release",
        NEWER_PADDLE,
    ),
    Symptom(
        codes.MODEL_NOT_FOUND,
        r"Request for unknown model: '(?P<model>[^']{1,256})'",
        "the server has no model {model} ready: it did not load, or has another name or version",
        "ask for spec.model.name and spec.model.version; `modelpact status` says whether it loaded",
    ),
    Symptom(
        codes.INFERENCE_FAILED,
        r"must specify (?:a non-zero or non-empty correlation ID|the START flag)",
        "the model keeps state, and the request is not part of a sequence that has started",
        "send a sequence_id, with sequence_start on the first request and sequence_end on the last",
    ),
    Symptom(
        codes.INFERENCE_FAILED,
        r"support models with decoupled transaction policy",
        "the model is decoupled, and the request was not sent on a stream",
        "call it with gRPC's ModelStreamInfer",
    ),
)
