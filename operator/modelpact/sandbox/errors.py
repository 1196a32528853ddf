"""The one error of the sandbox."""


class SandboxError(Exception):
    """Something a user must read: its text says what happened and what to do next."""
