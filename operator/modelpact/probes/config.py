"""The batching and the device that the server really uses."""

from collections.abc import Iterator
from typing import Any

from modelpact.api.contract import DynamicBatching
from modelpact.api.scalars import seconds
from modelpact.api.status import Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.terms import Terms
from modelpact.probes.context import ProbeContext, Skip
from modelpact.probes.serving import Serving

_UNTOLD = "the server does not tell its config"


async def served_config(bench: ProbeContext) -> str:
    if bench.serving.config is None:
        raise Skip(_UNTOLD)
    bench.noticed += (each.replace(stage=Stage.LOAD) for each in batching_faults(bench.terms, bench.serving))
    if not bench.terms.batching:
        return "batching is off"
    merging = "merged" if bench.serving.mergers else "not merged"
    return f"batches hold up to {bench.terms.max_batch} rows, and requests are {merging}"


def batching_faults(terms: Terms, serving: Serving) -> Iterator[Violation]:
    limit = serving.config.max_batch_size
    if limit != terms.max_batch:
        yield (codes.BATCH_LIMIT_MISMATCH if terms.batching else codes.CONFIG_MISMATCH).at(
            f"the server's max_batch_size is {limit}, but the resource "
            + (f"says {terms.max_batch}" if terms.batching else "has no batching"),
            field="spec.batching.maxBatchSize",
            expected=terms.max_batch,
            observed=limit,
            fix=f"set spec.batching.maxBatchSize to {limit}, or change the model's own config"
            if limit
            else "remove spec.batching, or change the model's own config",
        )
        return
    dynamic = terms.batching and terms.batching.dynamic
    merging = {name: each for name, each in serving.workers.items() if each.HasField("dynamic_batching")}
    if dynamic and not merging:
        yield codes.BATCHING_INACTIVE.at(
            "the resource promises dynamic batching, but the served config has no dynamic_batching block",
            field="spec.batching.dynamic",
        )
    elif dynamic:
        faults = [list(_setting_faults(dynamic, config)) for config in merging.values()]
        yield from min(faults, key=len)  # The members of an ensemble may differ; one must be as promised.
    elif merging and limit > 1 and not serving.is_ensemble:
        yield codes.CONFIG_MISMATCH.at(
            "the server merges requests, but the resource has no spec.batching.dynamic",
            field="spec.batching",
            fix="add spec.batching.dynamic, or remove dynamic_batching from the model's own config",
        )


def _setting_faults(dynamic: DynamicBatching, config: Any) -> Iterator[Violation]:
    served = config.dynamic_batching
    delay = round(seconds(dynamic.max_queue_delay) * 1e6)
    preferred = sorted(set(dynamic.preferred_batch_sizes))
    settings = [
        # Left at their defaults, these promise nothing.
        ("maxQueueDelay", delay and f"{delay}us", f"{served.max_queue_delay_microseconds}us"),
        ("preferredBatchSizes", preferred, sorted(set(served.preferred_batch_size))),
    ]
    for name, expected, observed in settings:
        if expected and expected != observed:
            yield codes.CONFIG_MISMATCH.at(
                f"{name} is {expected} in the resource, but {config.name} is served with {observed}",
                field=f"spec.batching.dynamic.{name}",
                expected=expected,
                observed=observed,
            )


async def device(bench: ProbeContext) -> str:
    wanted = bench.subject.gpu
    if isinstance(wanted, str):
        raise Skip(wanted)
    if not wanted:
        raise Skip("no GPU is asked for")
    if not bench.serving.workers:
        raise Skip(_UNTOLD)
    others = [await bench.server.config(name) for name in bench.subject.others]
    configs = filter(None, (*bench.serving.workers.values(), *others))
    groups = [(config.name, group) for config in configs for group in config.instance_group]
    on_gpu = sorted({name for name, group in groups if group.kind == group.KIND_GPU})
    if on_gpu:
        return f"on a GPU: {', '.join(on_gpu)}"
    if any(group.kind == group.KIND_MODEL for _, group in groups):
        raise Skip("with KIND_MODEL the model picks its own devices, and Triton does not tell which")
    raise ViolationError(
        codes.GPU_UNAVAILABLE.at(
            f"a GPU is asked for, but Triton runs {', '.join(sorted(dict(groups)))} on the CPU",
            field=bench.subject.gpu_field,
            expected="KIND_GPU",
            observed="KIND_CPU",
            fix="set kind: KIND_GPU in the model's own config, and check the node's driver and device plugin",
        )
    )
