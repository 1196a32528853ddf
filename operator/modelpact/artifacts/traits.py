"""Tell from a model's files how it may behave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from modelpact.artifacts.inspection import Inspection
from modelpact.contract.catalogue import ViolationError
from modelpact.formats import python_signs, torchscript
from modelpact.formats.base import Artifact, Converted, Patched
from modelpact.formats.onnx import open_graph
from modelpact.formats.onnx_graph import Graph
from modelpact.render.pbtxt import backend_of

_MAX_CODE_FILES, _MAX_CODE_BYTES = 64, 2**20


@dataclass(frozen=True)
class ModelTraits:
    """Questions about a model. Each reads its files, so it is asked only when needed, and in a thread."""

    # None for a server that someone else has loaded.
    inspection: Inspection | None

    def may_be_quantised(self) -> bool:
        """False only for an ONNX model in which no operator rounds."""
        return not self._is_only_onnx or self._any_graph(Graph.may_quantise, if_unreadable=True)

    def may_compute_coarsely(self) -> bool:
        """As `may_be_quantised`, but Python code is taken to use full precision unless it names a lower."""
        if not self._backends or self._backends - {"fil", "onnxruntime", "python"}:
            return True
        quantises = self._any_graph(Graph.may_quantise, if_unreadable=True)
        return quantises or self._any_code(python_signs.names_low_precision)

    def has_trees(self) -> bool:
        """True only for a model that is known to hold decision trees."""
        is_forest = self._artifact.has_trees or "fil" in self._backends
        return is_forest or self._any_graph(Graph.has_trees, if_unreadable=False)

    def has_radial_kernel(self) -> bool:
        """True only for a model that is known to give one answer for every input far from its data."""
        return self._artifact.has_radial_kernel or self._any_graph(
            Graph.has_radial_kernel, if_unreadable=False
        )

    def may_have_radial_kernel(self) -> bool:
        """Whether its files leave that possible. Formats that are made only of networks or trees do not."""
        names = self.inspection.files if self.inspection else ()
        own_modules = {part.removesuffix(".py") for name in names for part in name.split("/")}
        return (
            self.inspection is None
            or self._artifact.has_radial_kernel
            or self._any_graph(Graph.may_have_radial_kernel, if_unreadable=True)
            or self._any_code(partial(python_signs.may_measure_distance, own_modules=own_modules))
            or ("pytorch" in self._backends and any(map(torchscript.calls_exp, self._files(".pt"))))
        )

    @property
    def typical_rows(self) -> Mapping[str, Sequence[Sequence[float | str]]]:
        """By input, rows like those that the model was fitted on, where its files tell of any."""
        return self._artifact.typical_rows

    @property
    def _artifact(self) -> Artifact:
        return (self.inspection and self.inspection.artifact) or Artifact("", {})

    @property
    def _backends(self) -> set[str]:
        configs = self.inspection.configs.values() if self.inspection else ()
        return {backend_of(config) for config in configs if not config.HasField("ensemble_scheduling")}

    @property
    def _is_only_onnx(self) -> bool:
        return self._backends == {"onnxruntime"} and bool(self._files(".onnx"))

    def _files(self, suffix: str) -> list[Path]:
        """List the user's files of a kind, as they were fetched. Those that modelpact makes are left out."""
        files = self.inspection.files if self.inspection else {}
        contents = (content for name, content in files.items() if name.endswith(suffix))
        return [
            file.path if isinstance(file, Patched | Converted) else file
            for file in contents
            if not isinstance(file, bytes)
        ]

    def _any_graph(self, question: Callable[[Graph], bool], *, if_unreadable: bool) -> bool:
        return any(_ask_graph(file, question, if_unreadable=if_unreadable) for file in self._files(".onnx"))

    def _any_code(self, question: Callable[[str], bool]) -> bool:
        """Whether the answer is yes for any Python file. So it is for code that is too long to read."""
        files = self._files(".py") if "python" in self._backends else []
        return len(files) > _MAX_CODE_FILES or any(_ask_code(file, question) for file in files)


def _ask_graph(file: Path, question: Callable[[Graph], bool], *, if_unreadable: bool) -> bool:
    try:
        with open_graph(file) as (graph, _, _):
            return question(graph)
    except (ViolationError, OSError):
        return if_unreadable


def _ask_code(file: Path, question: Callable[[str], bool]) -> bool:
    try:
        return file.stat().st_size > _MAX_CODE_BYTES or question(file.read_text("utf-8", errors="replace"))
    except OSError:
        return True
