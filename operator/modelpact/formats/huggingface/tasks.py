"""Tell what a Hugging Face model is for, and whether it has the head for a task. No I/O."""

import re

from modelpact.api.deployment import Task
from modelpact.api.schema import Json
from modelpact.contract.catalogue import ARTIFACT_LAYOUT, ViolationError
from modelpact.formats.base import layout_error
from modelpact.formats.huggingface.repository import (
    CONFIG,
    LIBRARY_CONFIG,
    MODULES,
    PROCESSOR_CONFIGS,
    Repository,
)

_TAGS = {**{str(task): task for task in Task}, "sentence-similarity": Task.EMBEDDING}
# What sentence-transformers calls the models that it saves.
_LIBRARY_TYPES = {"SentenceTransformer": Task.EMBEDDING, "CrossEncoder": Task.RERANKING}
# By the end of an architecture's name: the hub's name for what its head does.
_HEADS = {
    "ForSequenceClassification": Task.TEXT_CLASSIFICATION.value,
    "ForImageClassification(WithTeacher)?": Task.IMAGE_CLASSIFICATION.value,
    "ForCausalLM|LMHeadModel|ForConditionalGeneration": "text-generation",
    "ForMaskedLM|ForPreTraining": "fill-mask",
    "ForTokenClassification": "token-classification",
    "ForQuestionAnswering": "question-answering",
    "ForCTC|ForSpeechSeq2Seq": "automatic-speech-recognition",
    "ForObjectDetection": "object-detection",
}
_OWN_RUNNER = "export it to ONNX, or serve it from a model.py with its libraries in spec.model.requirements"
_GENERATE = "run it on an LLM server, such as vLLM, and check that with an EndpointContract"
_FIXES = {
    "text-generation": _GENERATE,
    "image-text-to-text": _GENERATE,
    "fill-mask": f"for the mean of its tokens' vectors, set spec.model.task to {Task.EMBEDDING}",
    "zero-shot-classification": f"to score pairs of texts, set spec.model.task to {Task.RERANKING}",
}


def tell_task(repository: Repository) -> Task:
    """Tell the task from the files. Raises ViolationError if it is another, or if they do not say."""
    config, tag = repository.settings("", CONFIG), repository.pipeline_tag()
    head = head_of(config)
    if MODULES in repository:
        if (task := library_task(repository)) is None:
            kind = repository.settings("", LIBRARY_CONFIG)["model_type"]
            raise _unserved_error(f"{LIBRARY_CONFIG} says that the model is a {kind}", _OWN_RUNNER)
        # SetFit saves its encoder in this way, and its head as a pickle beside it.
        return (
            Task.TEXT_CLASSIFICATION if task is Task.EMBEDDING and tag == Task.TEXT_CLASSIFICATION else task
        )
    if not ("model_type" in config or architecture_of(config)):
        raise layout_error(
            f"{CONFIG} has no model_type, so neither transformers nor timm saved these weights",
            "export the model to ONNX, or add a model.py",
        )
    if tag and tag not in _TAGS:
        raise _unserved_error(f"the model card says that the task is {tag}", _FIXES.get(tag, _OWN_RUNNER))
    if head == Task.TEXT_CLASSIFICATION and (tag == Task.RERANKING or _is_cross_encoder(config)):
        return Task.RERANKING
    if task := _TAGS.get(head or "") or _TAGS.get(tag or ""):
        return task
    if not (architecture := architecture_of(config)):
        message = f"{CONFIG} names no architecture, and no model card names a task"
        raise ARTIFACT_LAYOUT.error(message, field="spec.model.task", fix="set spec.model.task")
    takes_text = not any(name in repository for name in PROCESSOR_CONFIGS)
    if takes_text and not head and "For" not in architecture:
        return Task.EMBEDDING
    what = f"the model is a {architecture}" + (f", whose task is {head}" if head and takes_text else "")
    raise _unserved_error(what, _FIXES.get(head or "", _OWN_RUNNER) if takes_text else _OWN_RUNNER)


def library_task(repository: Repository) -> Task | None:
    """Return the task that modules.json is for."""
    kind = repository.settings("", LIBRARY_CONFIG).get("model_type", "SentenceTransformer")
    return _LIBRARY_TYPES.get(str(kind))


def require_head(task: Task, config: Json) -> None:
    """Refuse a checkpoint that was saved without the task's head. The library would make one up."""
    wanted = Task.TEXT_CLASSIFICATION if task is Task.RERANKING else task
    architecture = architecture_of(config)
    if task is not Task.EMBEDDING and architecture and head_of(config) != wanted:
        raise missing_head_error(task, f"the checkpoint is a {architecture}")


def missing_head_error(task: Task, evidence: str) -> ViolationError:
    return ARTIFACT_LAYOUT.error(
        f"{evidence}, so it has no head for {task}, and one with random weights is never served",
        field="spec.model.task",
        fix=f"use a model that was fine-tuned for {task}, or set spec.model.task to what this one does",
    )


def is_timm(config: Json) -> bool:
    """Whether timm saved the model. Transformers names an architecture of its own when it wraps one."""
    return "pretrained_cfg" in config and "architectures" not in config


def architecture_of(config: Json) -> str | None:
    names = config.get("architectures") or [config.get("architecture")]
    return names[0][:128] if isinstance(names, list) and isinstance(names[0], str) else None


def head_of(config: Json) -> str | None:
    """Return the hub's name for what the checkpoint's head does, if it has a known one."""
    if is_timm(config):
        return Task.IMAGE_CLASSIFICATION if config.get("num_classes") != 0 else None
    architecture = architecture_of(config) or ""
    return next((head for end, head in _HEADS.items() if re.search(f"({end})$", architecture)), None)


def _is_cross_encoder(config: Json) -> bool:
    """Whether a classifier scores pairs. Transformers' own training of one label names a problem type."""
    if "sentence_transformers" in config or "sbert_ce_default_activation_function" in config:
        return True
    has_one_label = config.get("id2label") == {"0": "LABEL_0"} or config.get("num_labels") == 1
    return has_one_label and not config.get("problem_type")


def _unserved_error(what: str, fix: str) -> ViolationError:
    message = f"{what}, and the tasks that are served are {', '.join(Task)}"
    return ARTIFACT_LAYOUT.error(message, field="spec.model.task", fix=fix)
