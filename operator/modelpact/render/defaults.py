"""What an administrator chooses for every model."""

from dataclasses import dataclass, field

from modelpact import __version__
from modelpact.agentapi.packages import PackageIndex
from modelpact.api.resources import DefaultResources
from modelpact.api.targets import DEFAULT_TRITON_IMAGE

DEFAULT_AGENT_IMAGE = f"modelpact:{__version__}"


@dataclass(frozen=True)
class Defaults:
    """The operator's flags that change what is rendered."""

    agent_image: str = DEFAULT_AGENT_IMAGE
    triton_image: str = DEFAULT_TRITON_IMAGE
    registry_mirror: str | None = None
    image_pull_secrets: tuple[str, ...] = ()
    # Pods name no user or group, and the cluster assigns them, as OpenShift does.
    any_user_id: bool = False
    resources: DefaultResources = field(default_factory=DefaultResources)
    # The keys of the labels that are copied from a resource to its children and pods.
    propagated_labels: tuple[str, ...] = ()
    # None if the admin has set nothing about packages.
    package_index: PackageIndex | None = None

    def is_default_triton(self, image: str) -> bool:
        """Whether this is the default Triton image, from its own registry or through the mirror."""
        return self.mirrored(image) == self.mirrored(self.triton_image)

    def mirrored(self, image: str) -> str:
        """Return the image with the mirror in place of its registry."""
        mirror = (self.registry_mirror or "").rstrip("/")
        if not mirror or image.startswith(f"{mirror}/"):
            return image
        host, slash, path = image.partition("/")
        has_registry = slash and ("." in host or ":" in host or host == "localhost")
        return f"{mirror}/{path if has_registry else image}"
