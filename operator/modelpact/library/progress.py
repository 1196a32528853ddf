"""How a slow call tells its caller what it is doing."""


class ProgressListener:
    """Receives progress, from any thread. This class ignores it; the command line's subclass shows it."""

    def step(self, text: str, detail: str = "") -> None:
        """Report the step that is under way, and how far it has come."""

    def message(self, text: str) -> None:
        """Report a line that should stay visible, such as an installer's."""


SILENT = ProgressListener()
