"""`serve.py broken|fixed COMMAND...` runs a command with --endpoint added, while Paddle Serving runs."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import modelpact

sys.path.insert(0, str(Path(modelpact.__file__).parents[2]))
from tests.servers.legacy import paddle_serving, why_not_enclosed

if why := why_not_enclosed():
    sys.exit(f"cannot run here: {why}")
service = Path(__file__).absolute().with_name("service.py")
with TemporaryDirectory() as folder, paddle_serving(Path(folder), service, sys.argv[1]) as url:
    sys.exit(subprocess.call([*sys.argv[2:], "--endpoint", url]))
