"""The files under a folder, less what tools leave behind."""

from pathlib import Path

from modelpact.formats.errors import layout_error

MAX_ENTRIES = 100_000
MAX_DEPTH = 32
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "lost+found"}
_HIDDEN_LITTER = ("._", ".DS_Store", ".git", ".cache", ".venv", ".ipynb_checkpoints")


def entries(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.name not in _LITTER and not path.name.startswith(_HIDDEN_LITTER)
    )


def files_under(folder: Path) -> dict[str, Path]:
    """By relative path, the shallowest first. Links are followed, but not in circles."""
    files, seen = {}, 0
    level: list[tuple[Path, tuple[Path, ...]]] = [(folder, ())]
    for _ in range(MAX_DEPTH):
        deeper = []
        for parent, above in level:
            if (real := parent.resolve()) in above:
                continue
            for path in entries(parent):
                if (seen := seen + 1) > MAX_ENTRIES:
                    raise layout_error(f"the model's folder holds more than {MAX_ENTRIES:,} files")
                if path.is_dir():
                    deeper.append((path, (*above, real)))
                elif path.is_file():
                    files[path.relative_to(folder).as_posix()] = path
        if not (level := deeper):
            return files
    raise layout_error(f"the model's folders are nested more than {MAX_DEPTH} deep")


def version_of(folder: Path) -> int | None:
    """The number of a folder that Triton takes for a version."""
    name = folder.name
    return int(name) if name.isascii() and name.isdigit() and (name == "0" or name[0] != "0") else None


def listing(names: list[str]) -> str:
    shown = 8
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def list_paths(paths: list[Path], top: Path) -> str:
    return listing([path.relative_to(top).as_posix() for path in paths])


def unwrapped(folder: Path) -> Path:
    """Enter the folders that hold nothing but one other folder."""
    for _ in range(MAX_DEPTH):
        inside = entries(folder)
        if len(inside) != 1 or not inside[0].is_dir():
            break
        folder = inside[0]
    return folder
