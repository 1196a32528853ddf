"""A pod's volumes, as folders."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from modelpact.api.schema import Json
from modelpact.kube.client import Api
from modelpact.sandbox.node import sources
from modelpact.sandbox.node.sources import SourceError

_MISSING_KEY = {
    "secret": "references non-existent secret key",
    "configMap": "configmap references non-existent config key",
}


async def mount(api: Api, pod: Json, root: Path) -> None:
    """Set up each volume as a folder of `root`, or bring it up to date."""
    for volume in pod["spec"].get("volumes", []):
        folder = root / volume["name"]
        kind = next(key for key in volume if key != "name")
        try:
            if kind == "emptyDir":
                folder.mkdir(exist_ok=True)
            elif kind == "hostPath":
                _link(folder, volume[kind]["path"])
            else:
                files: dict[str, bytes] = {}
                parts = volume[kind].get("sources", []) if kind == "projected" else [{kind: volume[kind]}]
                for source in parts:
                    files |= await _files(api, pod, source)
                project(folder, files)
        except (SourceError, OSError) as error:
            raise SourceError(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}') from error


def paths(container: Json, root: Path) -> dict[str, str]:
    """Map each of a container's mount paths to its folder on this machine."""
    found = {}
    for mount in container.get("volumeMounts", []):
        path = root / mount["name"] / mount.get("subPath", "")
        if not path.exists():
            path.mkdir(parents=True)
        found["/" + mount["mountPath"].strip("/")] = str(path)
    return found


def project(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace a folder's files all at once, by way of a `..data` link, as the kubelet does."""
    folder.mkdir(exist_ok=True)
    data = folder / "..data"
    old = folder / data.readlink() if data.is_symlink() else None
    current = (path for path in (old.rglob("*") if old else ()) if path.is_file())
    if old and files == {str(path.relative_to(old)): path.read_bytes() for path in current}:
        return
    new = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        (new / name).write_bytes(content)
    _link(folder / "..data_tmp", new.name)
    (folder / "..data_tmp").replace(data)
    for entry in new.iterdir():
        _link(folder / entry.name, f"..data/{entry.name}")
    for entry in folder.iterdir():
        if not entry.exists():
            entry.unlink()
    if old:
        shutil.rmtree(old)


async def _files(api: Api, pod: Json, source: Json) -> dict[str, bytes]:
    [(kind, spec)] = source.items()
    if kind == "serviceAccountToken":
        return {}  # No process would find it: clients look at a fixed path.
    if kind == "downwardAPI":
        return {item["path"]: sources.downward(pod, item).encode() for item in spec.get("items", [])}
    if kind not in _MISSING_KEY:
        raise SourceError(f"the sandbox's node has no {kind} volumes")
    name, optional = spec.get("name") or spec["secretName"], spec.get("optional", False)
    content = await sources.read(api, pod, "Secret" if kind == "secret" else "ConfigMap", name, optional)
    if "items" not in spec:
        return content
    for item in spec["items"]:
        if item["key"] not in content and not optional:
            raise SourceError(f"{_MISSING_KEY[kind]}: {item['key']}")
    return {item["path"]: content[item["key"]] for item in spec["items"] if item["key"] in content}


def _link(path: Path, target: str) -> None:
    if not path.is_symlink():
        path.symlink_to(target)
