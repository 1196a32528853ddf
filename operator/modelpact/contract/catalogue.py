"""Every violation code. One code a cause, whichever stage finds it; a code is never renamed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from modelpact.api.status import Severity, Stage, Violation
from modelpact.contract.releases import GPU_NEEDS

CODES: dict[str, "Code"] = {}
# The `expected` of a violation in which a request got another request's answer. No waiver applies to one.
OWN_ANSWER = "the request's own answer"


@dataclass(frozen=True)
class Code:
    """A violation code, with its defaults and its entry in the manual. Creating one adds it to CODES."""

    name: str
    stage: Stage
    meaning: str
    fix: str
    severity: Severity = Severity.ERROR
    # There is no model to serve, or not the one asked for, so no waiver or policy lets it through.
    fatal: bool = False
    # No fault was proved, so an Error of this code alone gives the verdict Inconclusive.
    inconclusive: bool = False

    def __post_init__(self) -> None:
        CODES[self.name] = self

    def at(
        self,
        message: str,
        *,
        tensor: str | None = None,
        field: str | None = None,
        expected: object = None,
        observed: object = None,
        fix: str | None = None,
        stage: Stage | None = None,
        severity: Severity | None = None,
    ) -> Violation:
        """Build a violation of this code. `fix`, `stage` and `severity` default to the code's own."""
        return Violation(
            code=self.name,
            severity=severity or self.severity,
            stage=stage or self.stage,
            tensor=tensor,
            field=field,
            expected=None if expected is None else str(expected),
            observed=None if observed is None else str(observed),
            message=message,
            fix=fix or self.fix,
        )

    def error(self, message: str, **details: Any) -> "ViolationError":
        """Build the exception that carries a violation of this code. It takes the arguments of `at`."""
        return ViolationError(self.at(message, **details))

    def tensors_in(self, violations: Iterable[Violation]) -> set[str | None]:
        """Return the tensors that have a violation of this code."""
        return {violation.tensor for violation in violations if violation.code == self.name}


class ViolationError(Exception):
    """Raised for a violation after which the current step cannot go on."""

    def __init__(self, violation: Violation) -> None:
        super().__init__(violation.message)
        self.violation = violation


INVALID_SPEC = Code(
    "InvalidSpec",
    Stage.SPEC,
    "A field of the resource is wrong, is written with no value, or contradicts another.",
    "correct the field",
    fatal=True,
)
REFERENCE_RENAMED = Code(
    "ReferenceRenamed",
    Stage.SPEC,
    "A field names an object that is not among the files, which have it with a generator's hash, or with the "
    "resource's own prefix or suffix. Only `lint` and `verify` report it.",
    "add modelpact's Kustomize component to the kustomization's components",
)
IMAGE_UNSUITABLE = Code(
    "ImageUnsuitable",
    Stage.SPEC,
    "The Triton image has no server, is too old for its flags or a config, or lacks the model's "
    "backend. For a copy of NVIDIA's image in another registry, it is a Warning.",
    "use an image that has what the model needs",
    fatal=True,
)
BATCH_AXIS_MISSING = Code(
    "BatchAxisMissing",
    Stage.SPEC,
    "Batching is on, but a tensor does not start with the batch axis. Triton joins and splits every tensor "
    "along its first axis.",
    "write the whole shape, starting with batch, or remove spec.batching",
    fatal=True,
)
ENCODING_UNSUPPORTED = Code(
    "EncodingUnsupported",
    Stage.SPEC,
    "An encoding cannot carry a tensor's dtype. FP16 and BF16 can be sent only as raw bytes.",
    "use GrpcRaw or HttpBinary",
)
MESSAGE_TOO_LARGE = Code(
    "MessageTooLarge",
    Stage.SPEC,
    "The largest message that the contract allows exceeds a transport limit: 4 MiB for a reply to a stock "
    "gRPC client, 64 MiB for a request over HTTP, 2 GiB for any gRPC message.",
    "lower the bounds, or raise the limit",
    Severity.WARNING,
)
BATCHING_NOT_APPLIED = Code(
    "BatchingNotApplied",
    Stage.SPEC,
    "The model is served without spec.batching. Either its file has no free first axis, or it is on "
    "ModelMesh without staging, where only a config.pbtxt stored with the model counts. The batching that "
    "the model already has is checked as far as it can be seen.",
    "set spec.modelMesh.staging to have it applied",
    Severity.WARNING,
)
SETTING_IGNORED = Code(
    "SettingIgnored",
    Stage.SPEC,
    "A setting is valid and has no effect, such as a waiver for a tensor that the contract lacks, or "
    "`gpu: null`.",
    "correct the setting, or remove it",
    Severity.WARNING,
)
AMOUNT_UNLIKELY = Code(
    "AmountUnlikely",
    Stage.SPEC,
    "An amount of CPU or memory probably has the wrong unit, as `memory: 512` and `cpu: 2Gi` have.",
    "write memory with its unit, such as 512Mi, and CPU in cores or thousandths of one, such as 500m",
    Severity.WARNING,
)
ADDRESS_SIGNED = Code(
    "AddressSigned",
    Stage.SPEC,
    "The address of the model or of the evaluation data has a signature or a token in its query. Whoever may "
    "read the resource can use it, and once it expires no pod can fetch the files.",
    "use an address without it, and put the credentials in the Secret that spec.model.secretRef names",
    Severity.WARNING,
)
BREAKING_CHANGE = Code(
    "BreakingChange",
    Stage.SPEC,
    "A client of the serving revision would fail on the new one. It is an Error when the new contract was "
    "read from the model, and a warning when it is declared.",
    "export the model with the signature that clients use, or declare spec.contract to accept the change",
)

ARTIFACT_UNAVAILABLE = Code(
    "ArtifactUnavailable",
    Stage.ARTIFACT,
    "The model's files, a sample's or the evaluation data could not be fetched. An outage is retried, and so "
    "is a denied request if there is a Secret to correct. A missing file refuses the revision.",
    "check spec.model.uri and the credentials, then change the modelpact.dev/verify-at annotation",
    fatal=True,
)
DIGEST_MISMATCH = Code(
    "DigestMismatch",
    Stage.ARTIFACT,
    "The model's files, or the evaluation data, are not those that their `digest` pins.",
    "put the pinned files back, or set spec.model.digest to the new digest",
    fatal=True,
)
ARTIFACT_CORRUPT = Code(
    "ArtifactCorrupt",
    Stage.ARTIFACT,
    "A file is not what its name says: it is cut short, a Git LFS pointer, a web page, an archive, "
    "compressed or a checkpoint, or its external data is missing.",
    "compare the stored file with the one that was exported, and upload the model's own file, whole and "
    "unpacked",
    fatal=True,
)
ARTIFACT_LAYOUT = Code(
    "ArtifactLayout",
    Stage.ARTIFACT,
    "The files hold no model of a known format, more than one, or not a version, member, called model or "
    "file that is asked for. It is a warning where a stored config asks for more versions than the one that "
    "is served, where a part of a pickled model is not applied, or where its inputs had to be assumed.",
    "point spec.model.uri at one model, and set spec.model.format",
    fatal=True,
)
ARTIFACT_DRIFT = Code(
    "ArtifactDrift",
    Stage.ARTIFACT,
    "The storage no longer has the files that were admitted, in any version. Running pods are unaffected, "
    "but a new pod stays unready, even that of a revision which changes only the pod or the batching.",
    "put the files back, or change the modelpact.dev/verify-at annotation to verify the new ones",
    Severity.WARNING,
)
RUNTIME_TOO_OLD = Code(
    "RuntimeTooOld",
    Stage.ARTIFACT,
    "The model was exported for a newer runtime than the Triton image holds.",
    "use a newer Triton image, or export the model for the older runtime",
    fatal=True,
)
UNSUPPORTED_TENSOR = Code(
    "UnsupportedTensor",
    Stage.ARTIFACT,
    "An input or output is not a tensor that Triton can carry, such as a sequence or a map.",
    "export the model with plain tensors; for scikit-learn, turn the zipmap option off",
    fatal=True,
)
BATCH_AXIS_FIXED = Code(
    "BatchAxisFixed",
    Stage.ARTIFACT,
    "The batch may vary, but the model was exported with a constant first axis.",
    "export the model with a dynamic first axis, or remove spec.batching and write the fixed size",
)
LABEL_COUNT_MISMATCH = Code(
    "LabelCountMismatch",
    Stage.ARTIFACT,
    "An output has more or fewer classes than labels.",
    "list one label for each class, in the model's order",
)

INPUT_MISSING = Code(
    "InputMissing",
    Stage.METADATA,
    "An input of the contract is absent from the model, or from a client's request.",
    "use the same input names in the contract, the model and the client",
)
INPUT_UNDECLARED = Code(
    "InputUndeclared",
    Stage.METADATA,
    "The model needs, or a client sends, an input that the contract does not require.",
    "add the input to the contract",
)
OUTPUT_MISSING = Code(
    "OutputMissing",
    Stage.METADATA,
    "An output of the contract is absent from the model or from its answers.",
    "export the model with this output, or remove it from the contract",
)
OUTPUT_UNDECLARED = Code(
    "OutputUndeclared",
    Stage.METADATA,
    "The model has an output that the contract does not list.",
    "add the output to the contract if clients need it",
    Severity.WARNING,
)
DTYPE_MISMATCH = Code(
    "DtypeMismatch",
    Stage.METADATA,
    "A tensor's element type is not the contract's. Triton never converts one.",
    "use the same dtype in the contract, the model and the client",
)
RANK_MISMATCH = Code(
    "RankMismatch",
    Stage.METADATA,
    "A tensor has more or fewer axes than the contract gives it.",
    "write the whole shape as a client sends it, the batch axis included",
)
SHAPE_MISMATCH = Code(
    "ShapeMismatch",
    Stage.METADATA,
    "An axis has a size that the contract does not allow, or is fixed where the contract leaves it free.",
    "correct the shape in the contract, or export the model with that shape",
)

DEPENDENCY_UNAVAILABLE = Code(
    "DependencyUnavailable",
    Stage.LOAD,
    "A Python package that the model needs cannot be installed. No such version, no wheel, a conflict or a "
    "cluster that forbids installs refuses the revision. An index that is down or a full disk is retried.",
    "correct spec.model.requirements, or use a Triton image that has the packages",
    fatal=True,
)
LOAD_FAILED = Code(
    "LoadFailed",
    Stage.LOAD,
    "Triton could not load the model, or will refuse its config, and no more exact code applies.",
    "fix what Triton's error names; `modelpact verify` reproduces the load on your machine",
    fatal=True,
)
MODEL_NOT_FOUND = Code(
    "ModelNotFound",
    Stage.LOAD,
    "A server that someone else deploys answers, but has no model of that name and version.",
    "load the model there, or correct the model's name, its version or the protocol",
    fatal=True,
)
CONFIG_MISMATCH = Code(
    "ConfigMismatch",
    Stage.LOAD,
    "The config that Triton serves is not what the resource asks for.",
    "make the resource and the model's own config agree",
)
GPU_UNAVAILABLE = Code(
    "GpuUnavailable",
    Stage.LOAD,
    "The resource or a config asks for a GPU, but Triton gets none, or put the model on the CPU.",
    f"check the node's driver, device plugin and container runtime, or stop asking for a GPU; {GPU_NEEDS}",
    fatal=True,
)

INFERENCE_FAILED = Code(
    "InferenceFailed",
    Stage.INFERENCE,
    "A request that the contract allows was answered with an error, or crashed the server.",
    "fix the model, or narrow the contract's dimensions and values to what it can take",
)
INFERENCE_TIMEOUT = Code(
    "InferenceTimeout",
    Stage.INFERENCE,
    "A request that the contract allows got no answer in time.",
    "raise spec.verification.timeout, or lower the contract's bounds",
)
PROCESS_POISONED = Code(
    "ProcessPoisoned",
    Stage.INFERENCE,
    "After one request the process fails others too, until it is restarted: CUDA has met a device-side "
    "assert, an illegal memory access or the like, or a Python model's process has died.",
    "keep every index that the model looks up within range: narrow the contract's values and dimensions, "
    "such as values.max to the vocabulary's size less one, or check the inputs in the model",
    fatal=True,
)
MALFORMED_RESPONSE = Code(
    "MalformedResponse",
    Stage.INFERENCE,
    "An answer cannot be read: its bytes and its shape disagree, or it is not of the protocol at all.",
    "make the model return whole tensors of the dtype and shape that it states",
)
NON_FINITE_OUTPUT = Code(
    "NonFiniteOutput",
    Stage.INFERENCE,
    "Input that the contract allows gives NaN or infinity. Half precision overflows at 65504.",
    "narrow the inputs' values, or keep the step that overflows in FP32",
)
OUTPUT_OUT_OF_RANGE = Code(
    "OutputOutOfRange",
    Stage.INFERENCE,
    "An output breaks what its values declare: a range, a role, oneOf or the length of a text. Logits do, "
    "where probabilities are promised.",
    "export the model with its last activation, or widen the output's values",
)
PADDING_LEAK = Code(
    "PaddingLeak",
    Stage.INFERENCE,
    "The values under a mask's zeros, or the amount of padding, change a pooled output or the answer at a "
    "kept position, with padding on the right and on the left. It is a Warning where the change is as small "
    "as quantisation noise, and where only a Length or a plain Mask marks the padding.",
    "apply the mask in every step that mixes positions: attention, pooling, convolution and normalisation; "
    "a mean must divide by the mask's sum",
)
SAMPLE_MISMATCH = Code(
    "SampleMismatch",
    Stage.INFERENCE,
    "A sample did not get its known answer, or the answer to a prompt lacks what it must contain.",
    "check the export (order of inputs, preprocessing, weights), or update the sample if the change is "
    "meant. For a retrained or quantised model, whose answers differ by design, drop the known answers and "
    "score it with spec.verification.evaluation",
)
NONDETERMINISTIC = Code(
    "Nondeterministic",
    Stage.INFERENCE,
    "The same request got different answers, as it does when dropout is left on, or when the model keeps "
    "something from earlier requests.",
    "export the model in evaluation mode, and let no request change it; accept slight noise with "
    "spec.verification.tolerance, or set spec.verification.deterministic to false for a model that samples",
)
ENCODING_MISMATCH = Code(
    "EncodingMismatch",
    Stage.INFERENCE,
    "A request that works in one encoding fails, or gets another answer, in another.",
    "remove the encoding from spec.contract.encodings, or fix the server",
)
OUTPUT_SELECTION_MISMATCH = Code(
    "OutputSelectionMismatch",
    Stage.INFERENCE,
    "An output has other values when a client asks for it alone than when it asks for every output.",
    "make the model compute each output the same way whichever are asked for, and return it under its name",
)
LATENCY_EXCEEDED = Code(
    "LatencyExceeded",
    Stage.INFERENCE,
    "The model is slower than spec.verification.latency allows.",
    "give the model a GPU or more CPU, shorten maxQueueDelay, or raise the limit",
)
QUALITY_BELOW_FLOOR = Code(
    "QualityBelowFloor",
    Stage.INFERENCE,
    "A metric of spec.verification.evaluation is outside its min or max.",
    "check the training and the export (order of classes, preprocessing), or change the metric's bound",
)
QUALITY_REGRESSED = Code(
    "QualityRegressed",
    Stage.INFERENCE,
    "A metric is worse than the serving revision's, on the same rows, by more than maxRegression.",
    "check the training and the export, or raise the metric's maxRegression if the loss is acceptable",
)
ANSWERS_DIVERGED = Code(
    "AnswersDiverged",
    Stage.INFERENCE,
    "The answers are too unlike the serving revision's: a metric with no target is out of bounds, or, with "
    "no evaluation, they have become constant or their classes are unrelated. In a Triton upgrade, they are "
    "not the same on the new image as on the old.",
    "check the export (weights, order of classes), or waive AnswersDiverged if the change is meant",
)
SERVING_UNREACHABLE = Code(
    "ServingUnreachable",
    Stage.INFERENCE,
    "The serving revision cannot be asked for a comparison that spec.verification.evaluation declares, or "
    "that a Triton upgrade needs. The candidate waits, and is neither admitted nor refused.",
    "if a NetworkPolicy or a service mesh guards the model's pods, let the namespace's pods with the label "
    "app.kubernetes.io/managed-by: modelpact reach their ports 8001 and 8090",
    Severity.WARNING,
)
AXIS_FROZEN = Code(
    "AxisFrozen",
    Stage.INFERENCE,
    "An axis with no bounds works at only one of the sizes tried, as when an export kept its example's size.",
    "write that size in the shapes, or export the model so that it reads the size from its input",
    Severity.WARNING,
)
MEMORY_GROWTH = Code(
    "MemoryGrowth",
    Stage.INFERENCE,
    "The server's memory rises with each request and does not level off, so in time its container is killed.",
    "find what the model keeps from each request, such as a list, a cache with no limit or tensors that hold "
    "their gradients, and drop it or limit its size",
    Severity.WARNING,
)
GENERATION_NEVER_STOPS = Code(
    "GenerationNeverStops",
    Stage.INFERENCE,
    "A language model does not end its answers to short questions, or its server goes on past max_tokens.",
    "make the token that ends a turn in the chat template a stop token: eos_token_id in "
    "generation_config.json (vLLM, SGLang, TGI), the GGUF's tokenizer.ggml.eos_token_id (llama.cpp), or "
    "PARAMETER stop in the Modelfile (Ollama). A base model never ends a turn: serve its instruct version",
)
FINISH_REASON_WRONG = Code(
    "FinishReasonWrong",
    Stage.INFERENCE,
    "An answer that a limit cut is called complete, a complete one is called cut, or no reason is given.",
    "upgrade the server, or the gateway that rewrites its answers; no setting changes this. Some releases of "
    "Triton's OpenAI frontend always say stop: use the backend's own server, such as `vllm serve`",
)
STREAM_MISMATCH = Code(
    "StreamMismatch",
    Stage.INFERENCE,
    "A streamed answer loses, doubles or changes text of the plain answer, or does not end properly. Answers "
    "that drift, streamed or not, are no fault.",
    "try the server without its gateway, then without --reasoning-parser and --tool-call-parser (vLLM, "
    "SGLang) or with --reasoning-format none (llama.cpp), and upgrade the part that changes the stream",
)
CONTEXT_TOO_SHORT = Code(
    "ContextTooShort",
    Stage.INFERENCE,
    "A prompt that fits spec.generation.contextLength is refused, or any prompt is cut without an error.",
    "lower spec.generation.contextLength, or raise the server's: --max-model-len (vLLM), --ctx-size, which "
    "the --parallel slots may divide (llama.cpp), OLLAMA_CONTEXT_LENGTH or num_ctx (Ollama), "
    "--max-input-tokens and --max-total-tokens (TGI), --context-length (SGLang), or max_model_len in "
    "model.json (Triton)",
)
USAGE_MISMATCH = Code(
    "UsageMismatch",
    Stage.INFERENCE,
    "An answer's counts of tokens are missing, do not add up, or do not fit its text and its max_tokens.",
    "upgrade the server, or the gateway that rewrites usage; if nothing bills or limits by these counts, "
    "waive UsageMismatch",
)
FORMAT_NOT_ENFORCED = Code(
    "FormatNotEnforced",
    Stage.INFERENCE,
    "The server accepts a response_format that spec.generation.features declares, and answers outside it.",
    "have any gateway pass response_format on, drop --disable-grammar-support (TGI), or try another backend: "
    "--structured-outputs-config (vLLM), --grammar-backend (SGLang). A model that reasons needs their "
    "--reasoning-parser. Some releases of llama.cpp enforce only a schema, and Triton's OpenAI frontend "
    "neither format: there, remove the feature from spec.generation.features",
)
TOOL_CALL_MISSING = Code(
    "ToolCallMissing",
    Stage.INFERENCE,
    "A chat that forces a tool call gets text, a call of another tool, or arguments that cannot be used.",
    "use a chat template that has tools, and the model's parser: --enable-auto-tool-choice and "
    "--tool-call-parser (vLLM), --tool-call-parser (SGLang, Triton's OpenAI frontend), or --jinja "
    "(llama.cpp). Ollama ignores tool_choice: there, waive ToolCallMissing if no client forces a call",
)
DEGENERATE_TEXT = Code(
    "DegenerateText",
    Stage.INFERENCE,
    "Answers to simple questions are empty, garbage or one phrase repeated, or hold the chat template's own "
    "tokens. It is a Warning if most answers are sound.",
    "check that the weights, the tokenizer and the chat template are of one model; then try without "
    "--quantization, --kv-cache-dtype and tensor parallelism (vLLM, SGLang), without --quantize (TGI), or "
    "with a less quantised GGUF (llama.cpp, Ollama)",
)

BATCH_LIMIT_MISMATCH = Code(
    "BatchLimitMismatch",
    Stage.BATCHING,
    "The server refuses a batch of maxBatchSize, or takes a larger one.",
    "set spec.batching.maxBatchSize to the server's limit",
)
BATCH_ROWS_LOST = Code(
    "BatchRowsLost",
    Stage.BATCHING,
    "An output's first axis is not the batch, as when it counts detections. Triton returns one row for "
    "each row of the request and drops the rest, leaving a valid shape. Where requests are merged, those "
    "rows go to other clients, and no waiver applies.",
    "turn batching off, or pad the outputs to [batch, K, ...]",
)
BATCH_CROSSTALK = Code(
    "BatchCrosstalk",
    Stage.BATCHING,
    "A row's answer depends on the rows that share its batch. Dynamic quantisation does this, and so does a "
    "softmax or a normalisation over the wrong axis. A tolerance or a waiver excuses such drift, and never "
    "an answer that is another request's. On an LLM server, one caller's text is in another's answer.",
    "turn batching off, or export the model so that rows are independent (static quantisation, evaluation "
    "mode); if the difference is acceptable, set a tolerance or waive it",
)
BATCHING_UNPROVEN = Code(
    "BatchingUnproven",
    Stage.BATCHING,
    "Requests are merged, and no rows were found whose answers differ, so a client that got another's "
    "answer would go unnoticed. The verdict is Inconclusive, and the model is not admitted. It is a warning "
    "for an output that never varies, where another output shows that each request gets its own answer.",
    "add a sample whose answer differs from the others, remove spec.batching.dynamic, or waive "
    "BatchingUnproven",
    inconclusive=True,
)
BATCHING_UNLIKELY = Code(
    "BatchingUnlikely",
    Stage.BATCHING,
    "Triton merges only requests of equal shapes, and the contract has a free axis with many sizes.",
    "have clients pad to a few sizes, and state those in spec.contract.dimensions with max and multipleOf; "
    "or remove spec.batching.dynamic, whose delay otherwise buys nothing",
    Severity.WARNING,
)
BATCHING_INACTIVE = Code(
    "BatchingInactive",
    Stage.BATCHING,
    "Dynamic batching is promised, but the server does not merge concurrent requests.",
    "add a dynamic_batching block to the config that the server loads, or remove spec.batching.dynamic",
)

WRONG_CONTENTS_FIELD = Code(
    "WrongContentsField",
    Stage.CLIENT,
    "A gRPC client puts its values in the contents field of another dtype. The model is fine. In Triton's "
    "error, `of type 'INT32'` names the field that was filled.",
    "fill the field that status.signature gives as contentsField; `modelpact client` prints working code",
)
INPUT_OUT_OF_RANGE = Code(
    "InputOutOfRange",
    Stage.CLIENT,
    "A recorded request holds a value that its input's oneOf, minLength, maxLength or role does not allow.",
    "make the client send what the contract allows, or widen the input's values",
)

BATCHING_UNUSED = Code(
    "BatchingUnused",
    Stage.TRAFFIC,
    "Dynamic batching works, but live requests never arrive together, so none is merged.",
    "send requests concurrently: one HTTP connection carries one request at a time",
    Severity.WARNING,
)
CANARY_FAILED = Code(
    "CanaryFailed",
    Stage.TRAFFIC,
    "Live traffic showed the candidate worse than spec.rollout.analysis allows, so it was taken back.",
    "fix the model, or loosen spec.rollout.analysis and change the modelpact.dev/verify-at annotation",
)
REPLICA_UNHEALTHY = Code(
    "ReplicaUnhealthy",
    Stage.TRAFFIC,
    "One pod fails what it once passed. The message names the pod.",
    "read that pod's log; unless spec.verification.selfHeal is false, it is restarted or replaced",
)
REQUESTS_FAILING = Code(
    "RequestsFailing",
    Stage.TRAFFIC,
    "Triton counts many failures among live requests.",
    "add what the clients send to spec.verification.requests to have it checked",
    Severity.WARNING,
)
