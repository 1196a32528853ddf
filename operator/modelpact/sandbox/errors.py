"""The one error of the sandbox."""


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message tells the user what happened and what to do."""
