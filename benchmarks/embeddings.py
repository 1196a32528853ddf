"""MiniLM as the format huggingface, against sentence-transformers' `encode` in a process of its own."""

import asyncio
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import yaml

from benchmarks.figures import AtLeast, CannotRun, Figure, alternate
from tests.command import modelpact
from tests.huggingface import column
from tests.servers.hub_model import ServedModel, served_model

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS, ROUNDS = 512, 5
# The default of `encode`.
BATCH = 32
# One request waits while another runs.
CLIENTS = 2


def paragraphs() -> list[str]:
    """Headings, sentences and paragraphs of Python's language reference, in no order."""
    found = {" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n")}
    return random.Random(0).sample(sorted(found - {""}), TEXTS)


async def serve(model: ServedModel, texts: list[str], rows: int, clients: int) -> float:
    """Send the texts in their order, `rows` to a request, and return the texts answered in a second."""
    requests = ({"text": column(texts[at : at + rows])} for at in range(0, len(texts), rows))

    async def client() -> None:
        for inputs in requests:
            await model.answer(inputs)

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return len(texts) / (time.perf_counter() - start)


def encode(library: subprocess.Popen[str], rows: int) -> float:
    """Have the library encode the texts, `rows` to a call, and return the texts in a second."""
    print(rows, file=library.stdin, flush=True)
    return TEXTS / float(library.stdout.readline())


def initial_resource(threads: str) -> dict:
    result = modelpact("init", f"hf://{REPOSITORY}")
    if result.returncode:
        raise CannotRun(result.stderr)
    resource = yaml.safe_load(result.stdout)
    resource["spec"]["triton"] = {"pod": {"env": [{"name": "OMP_NUM_THREADS", "value": threads}]}}
    return resource


def measure() -> Iterator[Figure]:
    texts, threads = paragraphs(), str(len(os.sched_getaffinity(0)))
    resource = initial_resource(threads)
    rows = resource["spec"]["batching"]["maxBatchSize"]
    with tempfile.TemporaryDirectory() as scratch, asyncio.Runner() as loop:
        stack, file = AsyncExitStack(), Path(scratch, "texts.json")
        try:
            model = loop.run(stack.enter_async_context(served_model(resource, Path(scratch))))
            file.write_text(json.dumps(texts))
            program = Path(__file__).parent / "programs/embeddings.py"
            library = subprocess.Popen(
                [model.python, program, REPOSITORY, file, str(BATCH)],
                env=model.environ | {"OMP_NUM_THREADS": threads},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(library)
            sides = (
                lambda: loop.run(serve(model, texts, rows, CLIENTS)),
                lambda: loop.run(serve(model, texts, 1, CLIENTS * rows)),
                partial(encode, library, rows),
                partial(encode, library, TEXTS),
            )
            alternate(1, sides[0], sides[-1])  # Warms both up.
            full, single, in_calls, at_once = alternate(ROUNDS, *sides)
        finally:
            loop.run(stack.aclose())
    target = AtLeast(0.9)
    yield Figure(f"requests of {rows} texts, against calls of {rows}", "texts/s", full, in_calls, target)
    yield Figure(f"the same, against one call that sorts all {TEXTS}", "texts/s", full, at_once, target)
    yield Figure("requests of one text, merged by Triton, against that call", "texts/s", single, at_once)
