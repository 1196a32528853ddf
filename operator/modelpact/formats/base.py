"""FormatSpec, which describes a format, and what its reader returns or raises."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelpact.api.contract import Batching
from modelpact.api.deployment import Format, Spec
from modelpact.api.status import Violation
from modelpact.api.verification import Verification
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.signature import Signature

# Triton's protobuf message of that name. It is not imported, since that loads gRPC.
ModelConfig = Any

_UPLOAD_AGAIN = "compare the file's size and checksum with the original's, and upload the whole file again"


@dataclass(frozen=True)
class Patched:
    """A copy of a file, with other bytes at these offsets."""

    path: Path
    patches: Mapping[int, bytes]


@dataclass(frozen=True)
class Converted:
    """A file's model in another form, which is made piece by piece as it is written."""

    path: Path
    pieces: Callable[[], Iterable[bytes]] = field(compare=False)


FileContent = Path | bytes | Patched | Converted


@dataclass(frozen=True)
class Artifact:
    """What a reader learns from a model's files, and the files to give to Triton."""

    # What the files are, in a phrase.
    description: str
    # The version folder's contents, by relative path. The first is what the backend opens.
    files: Mapping[str, FileContent]
    signature: Signature | None = None
    # With no signature here, whether Triton learns one when it loads the model.
    stated_at_load: bool = False
    # How the files contradict the contract, where they state too little to make a signature.
    violations: tuple[Violation, ...] = ()
    platform: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)
    # The file states one row for an output that has one for each row, and Triton's copy says so.
    has_freed_rows: bool = False
    # The fix for a contract whose tensors have other names or dtypes, where no export can change those.
    tensor_fix: str | None = None
    # The packages that the runner cannot do without, such as "scikit-learn>=1.0". The image's own count.
    requirements: tuple[str, ...] = ()
    # Pins such as "scikit-learn==1.4.2", for the versions that the model was saved with. Each gives way to
    # the user's requirements, and where it cannot be had.
    preferred_versions: tuple[str, ...] = ()
    # The Python that the model was saved with, such as 3.11, where its files say.
    saved_python: str | None = None
    # The lines that count if spec.model.requirements is left out. None stands for the requirements.txt
    # beside the model, where the format has `reads_requirements`.
    saved_requirements: tuple[str, ...] | None = None
    # What may be wrong with the files, though they can be served. `init` prints these too.
    warnings: tuple[Violation, ...] = ()
    # What `init` says above the contract, and the batching that it writes.
    comments: tuple[str, ...] = ()
    batching: Batching | None = None
    # Samples that the files hold, and whether the model takes only such input. `init` writes this, and it
    # counts for a resource that has neither a contract nor samples.
    verification: Verification | None = None
    # By input, rows like those that the model was fitted on, each as a flat list. Probes use them where
    # their own values all get one answer.
    typical_rows: Mapping[str, Sequence[Sequence[float | str]]] = field(default_factory=dict)
    # The model holds decision trees, or gives one answer for every input far from its data.
    has_trees: bool = False
    has_radial_kernel: bool = False

    def used_files(self, model: Path) -> list[Path]:
        """Return the fetched files that Triton reads, given the model's own."""
        paths = [content for content in self.files.values() if isinstance(content, Path)]
        if isinstance(self.files.get("model.py"), bytes):  # That is a runner, and the rest is what it loads.
            return [model, *paths]
        # A Python model is staged with everything beside it, but Triton runs no other model or config there.
        return [model, *(path for path in paths if path.name not in ("model.py", "config.pbtxt"))]


# The CUDA libraries of every GPU build. They must be the same, since a Python model may import several.
CUDA_WHEELS = (
    "nvidia-cublas-cu12==12.8.4.1",
    "nvidia-cuda-nvrtc-cu12==12.8.93",
    "nvidia-cuda-runtime-cu12==12.8.90",
    "nvidia-cudnn-cu12==9.10.2.21",
    "nvidia-cufft-cu12==11.3.3.83",
    "nvidia-curand-cu12==10.3.9.90",
    "nvidia-nvjitlink-cu12==12.8.93",
)


@dataclass(frozen=True)
class LocalFramework:
    """A framework that the sandbox installs when a model first needs it."""

    module: str
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    # Libraries that the framework opens through links, from where they would not find the rest of its prefix.
    preload: tuple[str, ...] = ()
    # Pins of the packages that this stands for. A model that asks for them has them, as in an image.
    provides: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FormatSpec:
    """Everything that differs from one model format to another."""

    format: Format

    # Recognising the files.
    # The format is detected only where the others find nothing to serve. Its files are a library's own, and
    # often lie beside an export of the same model, or beside a Python model that loads them.
    is_fallback: bool = False
    suffixes: tuple[str, ...] = ()
    # Replaces the test of `suffixes`, where a suffix alone does not tell.
    name_test: Callable[[Path], bool] | None = None
    # Whether a file that starts with these bytes is of this format.
    matches_content: Callable[[bytes], bool] = lambda head: False
    # False for a checkpoint or a training script, which often lies beside an export.
    is_export: Callable[[Path], bool] = lambda path: True
    # Whether a file that is no export may load all the same.
    may_load: Callable[[Path], bool] = lambda path: False
    # The suffix that gives the format away in spec.model.uri, before any file is fetched.
    uri_suffix: str | None = None
    # Files that hold weights and no graph. Where only those are found, the error says to export the model.
    weights_only: tuple[str, ...] = ()
    # The files that the backend may read along with a model's own. They need not exist.
    weight_files: Callable[[Path], Iterable[Path]] = lambda path: ()
    # The file is a zip archive that must not be unpacked.
    is_zip: bool = False
    # Whether a file that is compressed is read as it is.
    reads_packed: Callable[[Path], bool] = lambda path: False
    # The model may load anything beside it, so those files are its data and not other models.
    owns_folder: bool = False
    # A version folder may have leading zeros.
    padded_versions: bool = False

    # Reading them. The reader takes the model's file, the resource's spec and the Triton config that the
    # user wrote. It raises ViolationError, or MalformedFileError about the model's own file.
    read: Callable[[Path, Spec, ModelConfig], Artifact] | None = None
    # Whether the reader's error about a file that starts like this says more than naming the file's type.
    explains: Callable[[bytes], bool] = lambda head: False
    # The reader cannot tell its files from any others.
    is_opaque: bool = False

    # Serving them on Triton.
    backend: str = ""
    # The backend reads this format by itself, so a config that names the backend is of this format. At most
    # one format is native to a backend. Any other on the Python backend is staged with a runner.
    is_native: bool = False
    platforms: tuple[str, ...] = ()
    # The model's names in a version folder, unless the config has a default_model_filename.
    default_files: tuple[str, ...] = ()
    # The backend refuses a size in an output's dims where the file leaves that axis free.
    exact_output_dims: bool = False
    # Changes a config that was rendered from the resource, in place, to suit the backend.
    adjust_config: Callable[[ModelConfig], None] = lambda config: None
    needs_gpu: bool = False
    # A requirements.txt beside the model counts if spec.model.requirements is left out.
    reads_requirements: bool = False
    # Whether the backend adds dynamic_batching to a config that batches and names no scheduler. It is given
    # the config, and the names in the version folder where those are known.
    adds_batcher: Callable[[ModelConfig, Collection[str]], bool] = lambda config, names: False

    # Serving them elsewhere. The first is the modelFormat of ModelMesh and KServe, where it is not ours.
    mesh_alias: str | None = None
    # The sandbox's Triton has the backend.
    runs_locally: bool = False
    local_framework: LocalFramework | None = None
    # The build that the sandbox installs for a model on a GPU. It hides the one for the CPU.
    gpu_framework: LocalFramework | None = None

    @property
    def mesh_name(self) -> str:
        return self.mesh_alias or str(self.format)

    @property
    def needs_runner(self) -> bool:
        return self.backend == "python" and not self.is_native

    def matches_name(self, path: Path) -> bool:
        """Return whether the file is named as this format's models are."""
        return self.name_test(path) if self.name_test else path.suffix.lower() in self.suffixes


class MalformedFileError(Exception):
    """A file cannot be parsed. The message is written to follow the file's name."""


def corrupt_error(path: Path, problem: str, fix: str = _UPLOAD_AGAIN) -> ViolationError:
    """Build an ArtifactCorrupt error. `problem` follows the file's name."""
    return codes.ARTIFACT_CORRUPT.error(f"{path.name} {problem}", fix=fix)


def layout_error(message: str, fix: str | None = None) -> ViolationError:
    """Build an ArtifactLayout error about the files at spec.model.uri."""
    return codes.ARTIFACT_LAYOUT.error(message, field="spec.model.uri", fix=fix)
