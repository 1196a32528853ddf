"""Files that cannot be loaded."""

from tests.corpus import models
from tests.corpus.case import fails
from tests.corpus.models import FEATURES, SCORES, spec


@fails("ArtifactCorrupt")
def git_lfs_pointer(folder):
    """The file is a Git LFS pointer."""
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90387606\n"
    (folder / "model.onnx").write_text(pointer)
    return spec("onnx", [FEATURES], [SCORES])


@fails("RuntimeTooOld")
def newer_than_runtime(folder):
    """No runtime reads its ONNX IR version."""
    models.linear(folder, ir_version=99)
    return spec("onnx", [FEATURES], [SCORES])
