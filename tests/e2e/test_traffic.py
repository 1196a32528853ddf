"""Clients that reach a model through its Service. None of them retries."""

from collections import Counter

from tests.scenarios.cluster import eventually
from tests.scenarios.senders import grpc_traffic

CALL_BY_NAME = """
import sys, urllib.request
from tritonclient.grpc import InferenceServerClient

print(urllib.request.urlopen(sys.argv[1] + "/v2/models/model/ready").status)
print(InferenceServerClient(sys.argv[2]).is_model_ready("model"))
"""


def test_a_refused_rollout_and_an_admitted_one_lose_no_request(team):
    team.deploy(team.multiplier(2), replicas=2)
    team.wait("Ready")
    first = [pod["metadata"]["name"] for pod in team.pods()]

    with team.traffic() as over_http, grpc_traffic(team.address()) as over_grpc:
        team.deploy(team.mixer(), replicas=2)
        team.wait("Stalled", reason="BatchCrosstalk")
        team.deploy(team.multiplier(3), replicas=2)
        team.wait("Ready")
        eventually(lambda: not any(team.find("pods", name) for name in first), "the old pods to end")
        eventually(lambda: over_http[-1] == over_grpc[-1] == 3, "both clients to reach the new model")

    tally = {"HTTP": Counter(over_http), "gRPC": Counter(over_grpc)}
    print(tally)
    assert set(over_http) == set(over_grpc) == {2, 3}, tally


def test_a_pod_reaches_the_model_at_the_endpoints_in_its_status(team):
    team.deploy(team.multiplier(2))
    endpoints = team.wait("Ready")["status"]["endpoints"]
    team.answers(2)
    call = ["python", "-c", CALL_BY_NAME, endpoints["http"], endpoints["grpc"]]
    assert team.kubectl("exec", "deployment/model", "--container=agent", "--", *call).split() == [
        "200",
        "True",
    ]
