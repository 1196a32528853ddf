"""What real clients send, sent again."""

from modelpact.probes.context import ProbeContext, Skip, Undecided


async def clients(bench: ProbeContext) -> str:
    if not bench.subject.recordings:
        raise Skip("no request is recorded")
    replayed, held_back = [], []
    for recording in bench.subject.recordings:
        if recording.violations:
            bench.noticed += recording.violations
        elif recording.inputs is None:
            held_back.append(f"{recording.name} has no values to replay")
        elif recording.encoding not in bench.server.encodings:
            held_back.append(f"{recording.name} uses {recording.encoding}, which this address does not speak")
        else:
            what = f"the request of {recording.name}"
            await bench.ask(recording.inputs, what, recording.encoding, recording.parameters)
            replayed.append(recording.name)
    if held_back:
        raise Undecided(f"the requests conform, but {'; '.join(held_back)}")
    return f"replayed {', '.join(replayed)}"
