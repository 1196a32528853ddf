"""Specs of EndpointContracts that have to do with the protocol OpenAI: sound ones, and those refused."""

ENDPOINT = {"url": "http://127.0.0.1:1/v1", "protocol": "OpenAI"}
PROMPT = {"name": "sum", "messages": [{"role": "user", "content": "What is 2 + 2?"}], "contains": 4}
_TENSORS = [{"name": "x", "dtype": "FP32", "shape": [1]}]


def spec(generation=None, verification=None, **fields):
    given = {"generation": generation, "verification": verification}
    return {"endpoint": ENDPOINT} | {name: value for name, value in given.items() if value} | fields


SOUND = [
    spec(),
    spec({"contextLength": 8192, "features": ["Streaming", "Tools"], "prompts": [PROMPT], "maxTokens": 64}),
    spec(endpoint=ENDPOINT | {"model": "org/Model-8B:Q4 (new)"}),
    spec(verification={"deterministic": False, "waive": [{"code": "UsageMismatch", "reason": "unused"}]}),
]
# By the field at fault.
REFUSED = {
    "contract": spec(contract={"inputs": _TENSORS, "outputs": _TENSORS}),
    "batching": spec(batching={"maxBatchSize": 2}),
    "endpoint.version": spec(endpoint=ENDPOINT | {"version": 1}),
    "endpoint.model": spec(endpoint=ENDPOINT | {"protocol": "V2Http", "model": "org/model"}),
    "endpoint.protocol": spec(endpoint=ENDPOINT | {"url": "grpc://127.0.0.1:1"}),
    "generation": spec({"contextLength": 512}, endpoint={"url": ENDPOINT["url"]}),
    "generation.features": spec({"features": ["Tools", "Tools"]}),
    "generation.maxTokens": spec({"contextLength": 512, "maxTokens": 512}),
    "verification.samples": spec(verification={"samples": [{"name": "a", "configMapRef": {"name": "a"}}]}),
    "verification.requests": spec(
        verification={"requests": [{"name": "a", "encoding": "HttpJson", "body": "{}"}]}
    ),
    "verification.tolerance": spec(verification={"tolerance": {"absolute": 1}}),
    "verification.latency": spec(verification={"latency": {"p95": "1s"}}),
    "verification.synthetic": spec(verification={"synthetic": False}),
    "verification.waive": spec(verification={"waive": [{"code": "A", "tensor": "x", "reason": "b"}]}),
}
