"""The arguments of KServe's Hugging Face server, as fields of spec.model."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from modelpact.api.deployment import Task
from modelpact.api.schema import Json
from modelpact.conversion.arguments import Arguments
from modelpact.conversion.servers import KEEP_IT
from modelpact.conversion.service import ConversionError, Service
from modelpact.render.metadata import without_empty

# The server's own names, then those of vLLM, to which it hands the models that vLLM can run.
_TASKS = {
    "text_embedding": Task.EMBEDDING,
    "sequence_classification": Task.TEXT_CLASSIFICATION,
    "embed": Task.EMBEDDING,
    "embedding": Task.EMBEDDING,
    "classify": Task.TEXT_CLASSIFICATION,
    "score": Task.RERANKING,
}
_GENERATIVE_TASKS = ("text_generation", "text2text_generation", "generate")
_GENERATIVE_FLAGS = (
    *("chat_template", "enable_auto_tool_choice", "tool_call_parser", "reasoning_parser"),
    *("generation_config", "override_generation_config", "speculative_config"),
)
# Where nothing else tells, the address does. Embedding models are often built on these, and then say so.
_GENERATIVE_NAME = re.compile(
    r"(?<![a-z])(instruct|chat|llm|\w*llama|\w*gpt|smollm|mi[sx]tral|qwen|gemma|phi|falcon|deepseek|bloom)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_ENCODER_NAME = re.compile(r"embed|rerank|classif|reward|bert|(?<![a-z])(e5|gte|bge)(?![a-z])", re.IGNORECASE)
_TOKENS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
_CHANGES = {
    Task.EMBEDDING: "Clients send `text` and get `embedding`. /openai/v1/embeddings is not served.\n"
    "Pooling follows the model's own files, where KServe may have taken the mean and normalised it.\n"
    "Compare the vectors before you mix them with stored ones.",
    Task.TEXT_CLASSIFICATION: "Clients send `text` and get `scores`, one a class, not a class's index.",
    Task.RERANKING: "Clients send `query` and `document` and get `score`. /openai/v1/rerank is not served.",
    None: "The task is told from the files: embeddings, text or image classification, or reranking.\n"
    "Any other is refused. For one that generates text, use an EndpointContract with the protocol OpenAI.",
}


def refuse_llm_server(service: Service) -> None:
    """Raise ConversionError for what only a server of language models runs."""
    if (service.format or "").lower() == "vllm":
        raise _generative(service, "it runs on vLLM")
    if "workerSpec" in service.predictor:
        raise _generative(service, "it is spread over several nodes")


def take_hub_address(arguments: Arguments) -> str | None:
    """Return the address of the model that --model_id names, if it names one on the hub."""
    name = arguments.take("model_id")
    if name is None or name.startswith("/"):
        return name
    if "/" not in name:
        raise ConversionError(
            f"its --model_id is {name}, without the owner; add `--uri hf://OWNER/{name}`, as the hub names it"
        )
    revision = arguments.take("model_revision", "revision")
    return f"hf://{name}@{quote(revision, safe='')}" if revision else f"hf://{name}"


def take_fields(service: Service, arguments: Arguments, uri: str) -> Json:
    """Return the task, and whether the model's code may run. Raises ConversionError for another task."""
    name = arguments.take("task", "convert")
    if name in _GENERATIVE_TASKS:
        raise _generative(service, f"its task is {name}")
    if name not in (*_TASKS, None, "auto"):
        raise ConversionError(
            f"its task is {name}, and the format huggingface serves {', '.join(Task)}; export the model to "
            f"ONNX and add `--format onnx --uri ADDRESS`, or {KEEP_IT}"
        )
    task = _TASKS.get(name or "")
    if not (task or arguments.take("runner") == "pooling"):
        _refuse_signs_of_generation(service, arguments, uri)
    # Either backend runs the same model.
    arguments.take("backend")
    trusted = arguments.take_switch("trust_remote_code")
    return without_empty({"task": task and str(task), "trustRemoteCode": trusted or None})


def client_changes(fields: Json) -> Iterator[str]:
    yield _CHANGES[Task(fields["task"]) if "task" in fields else None]


def take_hub_access(service: Service) -> tuple[Json | None, list[Json], list[str]]:
    """Return a secretRef for the hub's token, the variables that the agent needs, and comments."""
    secret, notes = None, []
    variables = [entry] if (entry := service.variable("HF_ENDPOINT")) else []
    for token in filter(None, map(service.variable, _TOKENS)):
        source = (token.get("valueFrom") or {}).get("secretKeyRef") or {}
        if source.get("key") in _TOKENS:
            secret = {"name": source["name"]}
        elif "valueFrom" in token:
            variables.append(token)
        else:
            notes.append(f"{token['name']} is left out. Put it in a Secret, and name that in secretRef.")
    return secret, variables, notes


def _refuse_signs_of_generation(service: Service, arguments: Arguments, uri: str) -> None:
    otherwise = ". If it does not generate text, add its --task to the args"
    if flag := next((flag for flag in _GENERATIVE_FLAGS if flag in arguments), None):
        raise _generative(service, f"it has the argument --{flag}", otherwise)
    name = uri.partition("?")[0].rstrip("/").rpartition("/")[2]
    if (word := _GENERATIVE_NAME.search(name)) and not _ENCODER_NAME.search(name):
        raise _generative(service, f"its address says {word[0]}", otherwise)


def _generative(service: Service, sign: str, otherwise: str = "") -> ConversionError:
    return ConversionError(
        f"{sign}, so it is taken for a model that generates text, which modelpact does not deploy; check it "
        f"where it is, with an EndpointContract that has `endpoint: {{inferenceServiceRef: {{name: "
        f"{service.name}}}, protocol: OpenAI}}`{otherwise}"
    )
