"""Choose a model's packages, or take them from a lock, and install them in a folder of their own."""

import asyncio
import os
import re
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from tempfile import mkdtemp

from packaging.utils import canonicalize_name

from modelpact.agentapi.packages import MAX_HASHES, MAX_LOCK_BYTES, MAX_PACKAGES, PackageLock
from modelpact.api.schema import fingerprint
from modelpact.artifacts.package_needs import PackageNeeds
from modelpact.packages.choices import Choice, first_choices, next_choices
from modelpact.packages.container import NUMPY, Container
from modelpact.packages.failures import MAKE_ROOM, OR_AN_IMAGE, InstallDelayedError, UvError, explain, refusal
from modelpact.packages.index import IndexAccess
from modelpact.packages.uv import Uv

# PyTorch with its CUDA libraries takes 7 GiB.
MAX_BYTES = 16 * 2**30
DEADLINE_SECONDS = 15 * 60
_WATCH_SECONDS = 2.0


def folder_of(lock: PackageLock, store: Path) -> Path:
    """Return the folder in `store` that holds a lock's packages. It appears only once it is whole."""
    return store / fingerprint(lock.python, lock.platform, lock.installed, lock.hashes)


@dataclass(frozen=True)
class Installer:
    """Installs packages for one Triton."""

    ask_container: Callable[[], Awaitable[Container]]
    index: IndexAccess
    # Triton must see this folder at the same path.
    store: Path
    # A folder for uv's own files, which no model may read. It lasts only as long as an install.
    scratch: Path
    # Called now and then during an install. It raises OSError if the disk is too full to go on.
    check_disk: Callable[[], None] = lambda: None
    # Where to keep what later installs can use again. The store then has only links.
    cache: Path | None = None

    async def install(
        self, needs: PackageNeeds, locks: Sequence[PackageLock] = (), *, keeps_versions: bool = False
    ) -> PackageLock:
        """Install the first of `locks` that suits the container, or else a new one, and return it.

        A new one has the first lock's versions where it can. With `keeps_versions`, it must.
        Raises ViolationError for a cause that lasts, InstallDelayedError, and UnreachableError.
        """
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                container = await self.ask_container()
                await asyncio.to_thread(shutil.rmtree, self.scratch, ignore_errors=True)
                self.scratch.mkdir(mode=0o700)
                uv = Uv(container, self.index, self.scratch)
                try:
                    return await self._install(uv, needs, locks, keeps_versions)
                except UvError as error:
                    saved = (line.name for line in needs.saved)
                    raise explain(error, container, self.index, saved) from None
                finally:
                    await asyncio.to_thread(shutil.rmtree, uv.scratch, ignore_errors=True)
        except TimeoutError:
            message = f"the model's packages were not installed in {DEADLINE_SECONDS // 60} minutes"
            raise InstallDelayedError(message, self.index.connection_fix) from None
        except OSError as error:
            raise InstallDelayedError(
                f"the model's packages cannot be written: {error.strerror}", MAKE_ROOM
            ) from None

    async def _install(
        self, uv: Uv, needs: PackageNeeds, locks: Sequence[PackageLock], keeps_versions: bool
    ) -> PackageLock:
        # The runner of a later release may import more.
        whole = (lock for lock in locks if {line.name for line in needs.runner} <= lock.versions.keys())
        if lock := next(filter(uv.container.suits, whole), None):
            await self._place(uv, lock, lock.hashes)
            return lock
        choices = first_choices(needs, locks[0].installed if locks else {}, keeps_lock=keeps_versions)
        try:
            versions, choices = await _resolve(uv, choices)
        except UvError as error:
            if error.is_unsolvable or locks or not await _image_is_enough(uv, needs):
                raise
            versions = {}
        lock, hashes = await _lock(uv, versions, choices)
        folder = await self._place(uv, lock, hashes)
        relied_on = {NUMPY, *needs.names, *await asyncio.to_thread(_dependencies, folder)} - versions.keys()
        own = {name: version for name, version in uv.container.versions.items() if name in relied_on}
        return lock.replace(provided=dict(sorted(own.items())))

    async def _place(self, uv: Uv, lock: PackageLock, hashes: Mapping[str, Sequence[str]]) -> Path:
        """Have the lock's folder in the store, and return it."""
        folder = folder_of(lock, self.store)
        if not lock.installed or folder.exists():
            return folder
        self.store.mkdir(parents=True, exist_ok=True)
        # Without hashes, the same versions may be other files the next time.
        if self.cache and lock.hashes.keys() == lock.installed.keys():
            if not (kept := folder_of(lock, self.cache)).exists():
                await self._unpack(uv, lock, hashes, kept)
            kept.touch()
            folder.symlink_to(kept)
        else:
            await self._unpack(uv, lock, hashes, folder)
        return folder

    async def _unpack(
        self, uv: Uv, lock: PackageLock, hashes: Mapping[str, Sequence[str]], folder: Path
    ) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(mkdtemp(prefix="draft-", dir=folder.parent))
        try:
            await self._within_limits(uv.install(lock.installed, hashes, draft), [uv.scratch, draft])
            _drop_backports(draft, uv.container)
            draft.chmod(0o755)
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # Or else another command has just installed the same.
                raise
        finally:
            await asyncio.to_thread(shutil.rmtree, draft, ignore_errors=True)

    async def _within_limits(self, install: Awaitable[None], folders: Sequence[Path]) -> None:
        """Run an install, and end it if one of its folders grows too large or the disk too full."""
        task, is_done = asyncio.ensure_future(install), False
        try:
            while not is_done:
                is_done = bool((await asyncio.wait([task], timeout=_WATCH_SECONDS))[0])
                _require_size(max([await asyncio.to_thread(_size_of, folder) for folder in folders]))
                self.check_disk()
            await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


async def _resolve(uv: Uv, choices: list[Choice]) -> tuple[dict[str, str], list[Choice]]:
    """Return the versions to install, and the choices that were met once others had yielded."""
    while True:
        lines = [choice.line for choice in choices]
        requirements = [str(line.requirement) for line in lines if not line.is_constraint]
        constraints = [str(line.requirement) for line in lines if line.is_constraint]
        try:
            return await uv.resolve(requirements, constraints), choices
        except UvError as error:
            following = next_choices(choices, error, is_forbidden=uv.index.is_forbidden)
            if following is None or not error.is_unsolvable:
                raise
            choices = following


async def _image_is_enough(uv: Uv, needs: PackageNeeds) -> bool:
    """Whether the index was asked only for the versions that the model was saved with."""
    offline = replace(uv, index=replace(uv.index, is_forbidden=True))
    with suppress(UvError):
        await _resolve(offline, first_choices(replace(needs, preferred=()), {}, keeps_lock=False))
        return True
    return False


async def _lock(
    uv: Uv, versions: Mapping[str, str], choices: Sequence[Choice]
) -> tuple[PackageLock, dict[str, list[str]]]:
    """Return the lock, and the hashes to check now, which it may have no room for."""
    if len(versions) > MAX_PACKAGES:
        message = f"the model needs {len(versions)} packages, and at most {MAX_PACKAGES} are installed"
        raise refusal(message, f"list only what the model imports, {OR_AN_IMAGE}")
    wheels = await uv.wheels(versions) if versions else {}
    _require_size(sum(found.size for found in wheels.values()))
    hashes = {name: found.hashes for name, found in wheels.items() if found.hashes}
    for line in (choice.line for choice in choices if choice.line.hashes and choice.line.name in versions):
        if line.requirement.specifier.contains(versions[line.name], prereleases=True):
            # If the index has none of the user's, uv is left to say so.
            both = [digest for digest in hashes.get(line.name, ()) if digest in line.hashes]
            hashes[line.name] = both or list(line.hashes)
    lock = PackageLock(
        python=uv.container.minor_python, platform=uv.container.platform, installed=dict(versions)
    )
    hashed = lock.replace(hashes={name: found for name, found in hashes.items() if len(found) <= MAX_HASHES})
    return hashed if hashed.json_size() <= MAX_LOCK_BYTES else lock, hashes


def _require_size(size: int) -> None:
    if size > MAX_BYTES:
        message = f"the model's packages take more than the limit of {MAX_BYTES // 2**30} GiB"
        raise refusal(message, f"ask for fewer or smaller packages, {OR_AN_IMAGE}")


def _drop_backports(folder: Path, container: Container) -> None:
    """Remove modules such as an old `dataclasses`. First on the path, they would hide the standard ones."""
    for path in folder.iterdir():
        if path.name.removesuffix(".py") in container.standard_modules:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def _dependencies(folder: Path) -> set[str]:
    """Return the names of all that the packages in a folder may depend on."""
    texts = (
        text for package in metadata.distributions(path=[str(folder)]) for text in package.requires or ()
    )
    return {canonicalize_name(re.split(r"[^\w.-]", text)[0]) for text in texts}


def _size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # uv moves files meanwhile.
                size += Path(parent, name).lstat().st_size
    return size
