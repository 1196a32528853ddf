"""Read how a model is served, as far as its server reports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from modelpact.contract.arrays import Arrays
from modelpact.formats import fil
from modelpact.protocols.server import Server
from modelpact.render.pbtxt import backend_of, has_merging_batcher, has_text_sequence_ids

MAX_MEMBERS = 64


@dataclass(frozen=True)
class ServingConfig:
    """The served configs of a model and of the models behind it. Empty if the server reports none."""

    # The model's ModelConfig, if the server reports it.
    config: Any = None
    # The configs of the models that do the work: an ensemble's members, or else the model itself, as None.
    members: Mapping[str | None, Any] = field(default_factory=dict)
    # How many requests the model had answered, which salts inputs so that the response cache misses.
    earlier_requests: int = 0
    # The configs of the models that a Python model calls.
    callees: Mapping[str, Any] = field(default_factory=dict)
    # The configs of the members that are ensembles themselves.
    inner_ensembles: Mapping[str, Any] = field(default_factory=dict)

    def as_configured(self, answer: Arrays) -> Arrays:
        """Give an answer back the last axis of 1 that a stored config states, and the FIL backend drops."""
        if self.config is None or self.config.backend != fil.BACKEND:
            return answer
        is_batched = self.config.max_batch_size > 0
        ranks = {out.name: len(out.dims) + is_batched for out in self.config.output if out.dims[-1:] == [1]}
        return {
            name: array[..., None] if ranks.get(name) == array.ndim + 1 else array
            for name, array in answer.items()
        }

    @property
    def sequential(self) -> bool:
        return any(config.HasField("sequence_batching") for config in self.members.values())

    @property
    def text_sequence_ids(self) -> bool:
        return any(map(has_text_sequence_ids, self.members.values()))

    @property
    def decoupled(self) -> bool:
        return any(config.model_transaction_policy.decoupled for config in self.members.values())

    @property
    def instances(self) -> int:
        """How many instances the models that do the work have, all together."""
        return sum(map(_instances, (*self.members.values(), *self.callees.values())))

    @property
    def has_copies(self) -> bool:
        """Whether some model that does the work has several instances."""
        return self.instances > len(self.members) + len(self.callees)

    @property
    def parallel(self) -> bool:
        """Whether requests that are not merged may run at the same time."""
        return self.instances > 1 or self.decoupled

    @property
    def ragged(self) -> bool:
        """Whether requests of different shapes may be merged."""
        configs = filter(_merges, (*self.members.values(), *self.callees.values()))
        return any(tensor.allow_ragged_batch for config in configs for tensor in config.input)

    @property
    def sequence_slots(self) -> int:
        """How many sequences may be open at once before another has to wait."""
        configs = (config for config in self.members.values() if config.HasField("sequence_batching"))
        return min(map(_sequence_slots, configs), default=0)

    @property
    def cached(self) -> bool:
        configs = (self.config, *self.members.values(), *self.callees.values())
        return any(config and config.response_cache.enable for config in configs)

    @property
    def ignores_bad_indices(self) -> bool:
        """Whether ONNX Runtime runs on a GPU, where its Gather gives zeros for an index out of range."""
        return any(
            backend_of(config) == "onnxruntime" and group.kind == group.KIND_GPU
            for config in (*self.members.values(), *self.callees.values())
            for group in config.instance_group
        )

    @property
    def mergers(self) -> list[str | None]:
        """The members that are set to merge requests."""
        return [name for name, config in self.members.items() if _merges(config)]

    @property
    def all_mergers(self) -> list[str | None]:
        """Every model in which the requests of two clients may meet, the called ones included."""
        called = [name for name, config in self.callees.items() if _merges(config)]
        return list(dict.fromkeys([*self.mergers, *called]))

    @property
    def merges_sequences(self) -> bool:
        """Whether steps of different sequences may run as one batch."""
        configs = self.members.values()
        return any(config.HasField("sequence_batching") and config.max_batch_size > 1 for config in configs)


def _merges(config: Any) -> bool:
    return has_merging_batcher(config) and config.max_batch_size > 1


def _instances(config: Any) -> int:
    return sum(max(group.count, 1) * max(len(group.gpus), 1) for group in config.instance_group)


def _sequence_slots(config: Any) -> int:
    batcher = config.sequence_batching
    each = batcher.oldest.max_candidate_sequences if batcher.HasField("oldest") else config.max_batch_size
    return max(int(each), 1) * _instances(config)


async def read_serving_config(server: Server, called: Sequence[str] = ()) -> ServingConfig:
    """Read the config of a model, of its ensemble's members at any depth, and of the `called` models."""
    config = await server.config()
    if config is None:
        return ServingConfig()
    members: dict[str | None, Any] = {}
    pending: list[tuple[str | None, Any]] = [(None, config)]
    inner: dict[str, Any] = {}
    seen: set[str] = set()
    while pending:
        name, member = pending.pop(0)
        if not member.HasField("ensemble_scheduling"):
            members[name] = member
        elif name:
            inner[name] = member
        for step in member.ensemble_scheduling.step:
            if step.model_name not in seen and len(seen) < MAX_MEMBERS:
                seen.add(step.model_name)
                if found := await server.config(step.model_name):
                    pending.append((step.model_name, found))
    statistics = await server.statistics()
    callees = {name: found for name in called[:MAX_MEMBERS] if (found := await server.config(name))}
    return ServingConfig(config, members, statistics.requests if statistics else 0, callees, inner)
