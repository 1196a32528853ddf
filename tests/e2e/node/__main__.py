"""`python -m tests.e2e.node [COMMAND...]` runs a command, or a shell, on an empty real node."""

import sys

from modelpact.sandbox.host import SandboxError
from tests.e2e.node import namespaces

try:
    sys.exit(namespaces.run(sys.argv[1:] or ["bash", "-i"]))
except SandboxError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
