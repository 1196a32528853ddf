"""What Triton's container has: its Python, its platform and its packages. Triton itself is asked."""

import asyncio
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, Field, ValidationError
from tritonclient.grpc import service_pb2 as messages
from tritonclient.grpc.model_config_pb2 import TYPE_UINT8, ModelConfig, ModelInstanceGroup

from modelpact.agentapi.packages import PackageLock
from modelpact.api.names import PRIVATE_SEPARATOR
from modelpact.contract import catalogue as codes
from modelpact.contract.diagnosis import summarize_error
from modelpact.formats.triton import CONFIG
from modelpact.protocols.server import RequestRejectedError, RequestTimeoutError, UnreachableError
from modelpact.protocols.v2_grpc import ModelControl
from modelpact.render.pbtxt import config_text

NUMPY = "numpy"
# Later releases of these cannot be imported with NumPy 1, and do not declare that.
LAST_FOR_NUMPY_1 = ("pyarrow<26",)
# The minor versions of glibc that uv can resolve for.
_MANYLINUX = (17, 28, *range(31, 41))
_CONFIG = ModelConfig(
    backend="python",
    input=[{"name": "nothing", "data_type": TYPE_UINT8, "dims": [1]}],
    output=[{"name": "description", "data_type": TYPE_UINT8, "dims": [-1]}],
    instance_group=[{"kind": ModelInstanceGroup.KIND_CPU}],
)


class _Package(BaseModel):
    name: str
    version: str
    requires: list[str]


class Description(BaseModel):
    """The answer of `container_model.py`."""

    python: str = Field(pattern=r"^\d+\.\d+\.\d+")
    machine: str = Field(pattern=r"^\w+$")
    glibc: str = Field(pattern=r"^2\.\d+")
    numpy: str = Field(pattern=r"^\d[0-9a-z.+]*$")
    # The modules of the standard library.
    standard: list[str]
    # In the order of the import path.
    packages: list[_Package] = Field(max_length=5000)


@dataclass(frozen=True)
class Container:
    """What a model's packages must suit."""

    python: Version
    # As uv names it.
    platform: str
    # Both by the package's canonical name.
    versions: dict[str, str]
    dependencies: dict[str, list[str]]
    standard_modules: frozenset[str]

    @classmethod
    def of(cls, found: Description) -> Self:
        versions, requires = {}, {}
        for package in reversed(found.packages):
            with suppress(InvalidName, InvalidVersion):
                name = str(canonicalize_name(package.name, validate=True))
                versions[name], requires[name] = str(Version(package.version)), package.requires
        versions[NUMPY] = found.numpy
        glibc = max((minor for minor in _MANYLINUX if minor <= int(found.glibc.split(".")[1])), default=17)
        dependencies = {name: list(_binding(requires.get(name, []), versions)) for name in versions}
        python = Version(Version(found.python.rstrip("+")).base_version)
        return cls(
            python, f"{found.machine}-manylinux_2_{glibc}", versions, dependencies, frozenset(found.standard)
        )

    @property
    def minor_python(self) -> str:
        return f"{self.python.major}.{self.python.minor}"

    @property
    def constraints(self) -> list[str]:
        """What holds NumPy to the container's, and other packages to releases that work with it."""
        numpy = self.versions[NUMPY]
        return [f"{NUMPY}=={numpy}", *(LAST_FOR_NUMPY_1 if numpy.startswith("1.") else ())]

    def __str__(self) -> str:
        machine = self.platform.partition("-")[0]
        return f"Triton's Python {self.minor_python} on {machine}, with NumPy {self.versions[NUMPY]}"

    def suits(self, lock: PackageLock) -> bool:
        """Whether a lock was made for a container like this one."""
        is_alike = (lock.python, lock.platform) == (self.minor_python, self.platform)
        return is_alike and lock.provided.items() <= self.versions.items()


def _binding(requires: list[str], versions: dict[str, str]) -> Iterator[str]:
    """Yield those dependencies of a container's package that it meets, and those of its extras.

    An image may do without the others, as a PyTorch that is built against the system's CUDA does.
    """
    for text in requires:
        with suppress(InvalidRequirement):
            needed = Requirement(text)
            version = versions.get(canonicalize_name(needed.name))
            is_met = version is not None and needed.specifier.contains(version, prereleases=True)
            if not needed.url and (is_met or "extra" in str(needed.marker)):
                yield str(needed)


async def ask_container(control: ModelControl, repository: Path) -> Container:
    """Load a model that describes its Python, under a name that no client can guess, and remove it again.

    Raises ViolationError if Triton cannot run it, and UnreachableError.
    """
    name = f"modelpact{PRIVATE_SEPARATOR}python-{secrets.token_hex(8)}"
    request = messages.ModelInferRequest(
        model_name=name,
        inputs=[{"name": "nothing", "datatype": "UINT8", "shape": [1]}],
        raw_input_contents=[b"\0"],
    )
    try:
        (repository / name / "1").mkdir(parents=True)
        (repository / name / CONFIG).write_text(config_text(_CONFIG))
        shutil.copyfile(Path(__file__).with_name("container_model.py"), repository / name / "1/model.py")
        await control.load(name)
        async with control.calling() as stub:
            reply = await stub.ModelInfer(request)
        return await asyncio.to_thread(_parse, reply.raw_output_contents[0])
    except (RequestRejectedError, ValidationError, InvalidVersion) as error:
        raise codes.DEPENDENCY_UNAVAILABLE.error(
            f"Triton's Python cannot be asked which packages it has: {summarize_error(str(error))}",
            fix="use a Triton image with the Python backend, NumPy and glibc",
        ) from None
    finally:
        with suppress(RequestRejectedError, RequestTimeoutError, UnreachableError):
            await control.unload(name, timeout=10)
            await control.await_unloaded([name], timeout=10)
        shutil.rmtree(repository / name, ignore_errors=True)


def _parse(answer: bytes) -> Container:
    return Container.of(Description.model_validate_json(answer))
