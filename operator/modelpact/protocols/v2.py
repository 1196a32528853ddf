"""What the V2 inference protocol says alike over gRPC and HTTP."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from google.protobuf.message import DecodeError

from modelpact.api.dtypes import DType
from modelpact.api.schema import Json
from modelpact.contract.arrays import Array, Arrays
from modelpact.contract.signature import Signature, Stated
from modelpact.protocols.server import MalformedReplyError, Statistics

_SHORT_REPLY = 64 * 1024
_DECODER = ThreadPoolExecutor(1, "decoder")


async def aside(decode: Callable[[], Arrays], length: int) -> Arrays:
    """Long replies are decoded off the event loop, and one at a time, since each swells as it is read."""
    if length <= _SHORT_REPLY:
        return decode()
    outcome = await asyncio.get_running_loop().run_in_executor(_DECODER, _detached, decode)
    if isinstance(outcome, MalformedReplyError):
        raise outcome
    return outcome


def _detached(decode: Callable[[], Arrays]) -> Arrays | MalformedReplyError:
    """A traceback would keep all that was parsed alive."""
    try:
        return decode()
    except MalformedReplyError as error:
        return MalformedReplyError(str(error), error.tensor)


@contextmanager
def reading(what: str, tensor: str | None = None) -> Iterator[None]:
    """A reply is untrusted, so any way in which it surprises the reader makes it malformed."""
    try:
        yield
    except ValueError as error:
        raise MalformedReplyError(f"{what}: {error}", tensor) from error
    except (TypeError, LookupError, AttributeError, OverflowError, RecursionError, DecodeError) as error:
        raise MalformedReplyError(f"{what} does not follow the protocol", tensor) from error


def decoded(outputs: Iterable[tuple[str, Callable[[], Array]]]) -> Arrays:
    arrays: dict[str, Array] = {}
    for name, decode in outputs:
        if name in arrays:
            raise MalformedReplyError(f"the output {name} came twice", name)
        with reading(f"the output {name}", name):
            arrays[name] = decode()
    return arrays


def signature_from(metadata: Json) -> Signature:
    def stated(tensor: Json) -> Stated:
        shape = tuple(int(size) for size in tensor.get("shape", ()))
        return Stated(str(tensor["name"]), DType(tensor["datatype"]), shape, optional=None)

    with reading("the metadata"):
        return Signature(*(tuple(map(stated, metadata.get(side) or ())) for side in ("inputs", "outputs")))


def statistics_from(reply: Json) -> Statistics:
    def total(stats: Any, name: str, measure: str) -> int:
        return int(stats.get("inference_stats", {}).get(name, {}).get(measure, 0))

    with reading("the statistics"):
        versions = (
            Statistics(
                requests=total(stats, "success", "count"),
                failures=total(stats, "fail", "count"),
                executions=int(stats.get("execution_count", 0)),
                cache_hits=total(stats, "cache_hit", "count"),
                queue_ns=total(stats, "queue", "ns"),
                compute_ns=sum(
                    total(stats, f"compute_{step}", "ns") for step in ("input", "infer", "output")
                ),
            )
            for stats in reply.get("model_stats", ())
        )
        return sum(versions, Statistics())
