"""What it means when a server refuses a chat, and which of its settings is the likely cause."""

import re

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.context_length import FIELD as CONTEXT_FIELD

_TEMPLATE_FIX = (
    "give the server the model's chat template: --chat-template (vLLM, SGLang, Triton's OpenAI frontend), "
    "--chat-template-file (llama.cpp), TEMPLATE in the Modelfile (Ollama), or chat_template in "
    "tokenizer_config.json (TGI)"
)
_LOG_FIX = "read the server's log for the cause; its health check may pass while every chat fails"
_ABOUT_LENGTH = re.compile(
    r"(?i)context|too (long|large|many)|maximum.{0,40}(length|tokens)|max_\w*(len|tokens)"
)


def is_about_length(words: str) -> bool:
    """Whether an error says that a request has too many tokens."""
    return bool(_ABOUT_LENGTH.search(words))


def chat_refused(what: str, status: int, words: str, field: str | None, fix: str | None) -> Violation:
    """Report the refusal of a chat that the contract allows. `fix` is for a field that the server rejects."""
    if fix is None:
        fix = _TEMPLATE_FIX if "template" in words.lower() else _LOG_FIX
    found = f"HTTP {status}: {words}"
    return codes.INFERENCE_FAILED.at(
        f"{what} was refused with {found}", field=field, expected="an answer", observed=found, fix=fix
    )


def fitting_prompt_refused(tokens: int, declared: int, status: int, words: str) -> Violation:
    """Report the refusal of a long prompt that fits the declared context."""
    what = f"a prompt of about {tokens} tokens, in a context of {declared},"
    if status >= 500 and not is_about_length(words):
        fix = (
            "read the server's log; if it ran out of memory, lower --gpu-memory-utilization or "
            "--max-num-batched-tokens (vLLM), --mem-fraction-static (SGLang), or the context in the server "
            f"and in {CONTEXT_FIELD}"
        )
        return chat_refused(what, status, words, CONTEXT_FIELD, fix)
    gateway_fix = (
        "raise the limit on a request's body: client_max_body_size or proxy-body-size (NGINX), the gateway's "
        f"buffer limit, or --payload-limit (TGI); or lower {CONTEXT_FIELD}"
    )
    return codes.CONTEXT_TOO_SHORT.at(
        f"{what} was refused with HTTP {status}: {words}",
        field=CONTEXT_FIELD,
        expected=f"{declared} tokens",
        observed=f"HTTP {status} at about {tokens}",
        fix=gateway_fix if status == 413 and "token" not in words.lower() else None,
    )


def overlong_prompt_failed(tokens: int, status: int, words: str) -> Violation:
    """Warn of a prompt that is too long and fails as if the server were at fault."""
    return codes.INFERENCE_FAILED.at(
        f"a prompt of about {tokens} tokens, which is too long, got HTTP {status}, which does not tell "
        f"clients that the fault is theirs: {words}",
        expected="HTTP 400",
        observed=f"HTTP {status}",
        fix="have clients or a gateway limit the prompt's length, or use a server that answers 400, as vLLM "
        "and llama.cpp do; Triton's OpenAI frontend has no setting for it",
        severity=Severity.WARNING,
    )
