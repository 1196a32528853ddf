"""Published models, exported as their users would."""

import subprocess
from pathlib import Path

from modelpact.sandbox.layout import FRAMEWORKS
from modelpact.sandbox.packages import environment


def exported(repository, kind, target):
    specs = FRAMEWORKS["torchscript"].specs
    prefix = environment("exporter", specs, ("transformers<5", "timm", "onnx", "numpy<2"))
    script = Path(__file__).with_name("export.py")
    subprocess.run([prefix / "bin/python", script, repository, kind, target], check=True)
    return target
