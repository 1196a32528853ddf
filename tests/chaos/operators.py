"""An operator behind a relay of its own, as a process that a test may end or freeze."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

from tests.chaos.relay import Relay
from tests.scenarios.cluster import eventually, fetch
from tests.servers.processes import free_port


class Operator:
    def __init__(self, cluster, relay, kubeconfig, flags):
        self._cluster, self.relay, self._kubeconfig, self._flags = cluster, relay, kubeconfig, flags

    def start(self):
        self.address = f"127.0.0.1:{free_port()}"
        self.process = self._cluster.launch_operator(self._kubeconfig, self.address, *self._flags)

    def kill(self):
        self._cluster.end(self.process)

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def metrics(self):
        return eventually(lambda: fetch(f"http://{self.address}/metrics"), "the operator to start").decode()

    def worked(self):
        """Seconds on a core. Unlike the clock, they do not stretch on a busy machine."""
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def starved(self):
        """Seconds for which its event loop could have run, and had no core. 0 if the kernel does not say."""
        path = Path(f"/proc/{self.process.pid}/schedstat")
        return int(path.read_text().split()[1]) / 1e9 if path.exists() else 0


@contextmanager
def relayed(team, *flags):
    cluster, kubeconfig = team.cluster, team.folder / f"operator-{free_port()}.kubeconfig"
    with Relay(cluster.folder / "operator.kubeconfig", team.namespace).serving(kubeconfig) as relay:
        operator = Operator(cluster, relay, kubeconfig, flags)
        operator.start()
        try:
            yield operator
        finally:
            operator.kill()
