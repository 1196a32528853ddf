"""Fields that every log line of a task carries, whoever writes the line."""

import logging
from collections.abc import Mapping
from contextvars import ContextVar

_FIELDS: ContextVar[Mapping[str, str] | None] = ContextVar("fields", default=None)


def set_log_context(**fields: str) -> None:
    """From now on, for this task and those that it starts."""
    _FIELDS.set(fields)


def add_log_context(record: logging.LogRecord) -> bool:
    """A logging filter."""
    vars(record).update(_FIELDS.get() or {})
    return True
