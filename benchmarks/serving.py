"""MiniLM under load in our pod, against two Tritons that have its config and none of our flags."""

import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from benchmarks import machine, minilm
from benchmarks.figures import AtLeast, AtMost, Controlled, Figure, alternate
from benchmarks.pod import Pod, serving_pod
from modelpact.agentapi.report import Run
from modelpact.api.contract import Encoding
from modelpact.api.names import GRPC_PORT
from modelpact.protocols.server import InferRequest
from modelpact.protocols.v2_grpc import encode
from modelpact.render.pod import CONNECTION_SECONDS
from modelpact.sandbox.triton import local_triton

CLIENTS, TOKENS = 8, 16
# Long enough for Triton to end the connection once in each window.
WINDOW = CONNECTION_SECONDS + 0.5
# A sample pools several windows, so that it holds a periodic check and enough requests for a p99.
SAMPLES, WINDOWS, INTERVAL = 5, 3, "15s"


@dataclass(frozen=True)
class Window:
    seconds: float
    latencies: list[float]
    checked: bool = False
    agent_cpu: float = 0


def load(address: str, seconds: float = WINDOW) -> Window:
    """Each client sends its next request as soon as it has an answer. Any error ends the run."""
    ones = np.ones((1, TOKENS), np.int64)
    inputs = {"input_ids": 1000 + ones.cumsum(1), "attention_mask": ones, "token_type_ids": 0 * ones}
    message = encode(InferRequest(inputs, Encoding.GRPC_RAW, 30), minilm.NAME).SerializeToString()

    def client(_: int) -> list[float]:
        latencies = []
        while (sent := time.perf_counter()) < start + seconds:
            infer(message, timeout=30)
            latencies.append(time.perf_counter() - sent)
        return latencies

    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, options) as channel, ThreadPoolExecutor(CLIENTS) as threads:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        infer(message, timeout=30)  # Connects.
        start = time.perf_counter()
        latencies = [latency for times in threads.map(client, range(CLIENTS)) for latency in times]
        return Window(time.perf_counter() - start, latencies)


def load_with_agent(pod: Pod) -> Window:
    """The agent is stopped between its windows, or the baselines would pay for it too."""
    spent, began = machine.cpu_seconds(pod.agent.pid), time.time()
    pod.agent.send_signal(signal.SIGCONT)
    window = load(f"{pod.address}:{GRPC_PORT}")
    check = pod.report().timings.get(Run.PERIODIC)
    pod.agent.send_signal(signal.SIGSTOP)
    checked = check is not None and check.ended > began
    return Window(window.seconds, window.latencies, checked, machine.cpu_seconds(pod.agent.pid) - spent)


def throughput(sample: list[Window]) -> float:
    return sum(len(window.latencies) for window in sample) / sum(window.seconds for window in sample)


def p99(sample: list[Window]) -> float:
    latencies = [latency for window in sample for latency in window.latencies]
    return 1000 * statistics.quantiles(latencies, n=100)[98]


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        pod = stack.enter_context(serving_pod(Path(scratch), INTERVAL))
        flags = [f"--load-model={minilm.NAME}"]
        bare = [stack.enter_context(local_triton(pod.repository, flags)).grpc for _ in range(2)]
        for address in (f"{pod.address}:{GRPC_PORT}", *bare):
            load(address, 1)
        stack.callback(pod.agent.send_signal, signal.SIGCONT)
        runs = alternate(
            SAMPLES * WINDOWS, partial(load_with_agent, pod), *(partial(load, address) for address in bare)
        )
    ours, baseline, twin = ([side[at : at + WINDOWS] for at in range(0, len(side), WINDOWS)] for side in runs)
    checks = [sum(window.checked for window in sample) for sample in ours]
    if not all(checks):
        raise RuntimeError(f"a sample holds no periodic check: {checks}")

    for name, unit, of, target in (
        ("throughput", "requests/s", throughput, AtLeast(0.98)),
        ("p99", "ms", p99, AtMost(1.02)),
    ):
        yield Controlled(name, unit, [*map(of, ours)], [*map(of, baseline)], target, [*map(of, twin)])
    yield Figure("periodic checks in a sample", "checks", checks)
    share = [
        100 * sum(window.agent_cpu for window in sample) / sum(window.seconds for window in sample)
        for sample in ours
    ]
    yield Figure("the agent's CPU time", "% of a core", share)
