"""Puts a model's own packages ahead of the image's. It is staged as __init__.py in a version folder.

Triton imports a model as `VERSION.model`, so this runs first, and in that model's processes alone. It runs in
the Triton image, so it imports nothing of modelpact's and keeps to Python 3.8.
"""

import os
import site
import sys
from pathlib import Path


def put_first(folder: Path) -> None:
    # A .pth file of the image's may have imported its own copy of a package.
    names = {path.name.partition(".")[0] for path in folder.iterdir()}
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]
    before = list(sys.path)
    sys.path.insert(0, str(folder))
    site.addsitedir(str(folder))
    sys.path[:] = [*(entry for entry in sys.path if entry not in before), *before]
    # For the processes that the model starts, as joblib does.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


if __name__.isdigit():
    put_first(Path(Path(__file__).with_name("__init__.packages").read_text(encoding="utf-8")))
    if (own := Path(__file__).with_name("__init__.own")).exists():
        exec(compile(own.read_bytes(), str(own), "exec"))
