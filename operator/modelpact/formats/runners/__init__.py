"""Runners: programs that serve a format on Triton's Python backend.

A runner is staged as model.py, with the modules of this package that it imports. They run in Triton's image,
so they import each other by relative name, import nothing else of modelpact's, and keep to Python 3.8.
"""

from importlib import resources


def runner_files(runner: str, *modules: str) -> dict[str, bytes]:
    """Return a version folder's files for a runner, which imports `shared` and these further modules."""
    sources = {"model.py": runner} | {f"{module}.py": module for module in ("shared", *modules)}
    folder = resources.files(__package__)
    return {name: folder.joinpath(f"{module}.py").read_bytes() for name, module in sources.items()}
