"""Sends 64 requests over a number of connections: client.py HOST CONNECTIONS."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

host, connections = sys.argv[1], int(sys.argv[2])
body = json.dumps(
    {"inputs": [{"name": "features", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}]}
)


def send(count: int) -> None:
    connection = HTTPConnection(host, 8000)
    for _ in range(count):
        connection.request("POST", "/v2/models/classifier/infer", body)
        json.load(connection.getresponse())["outputs"]


with ThreadPoolExecutor(connections) as pool:
    list(pool.map(send, [64 // connections] * connections))
