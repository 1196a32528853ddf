"""A container's resources, by what the API server makes of them."""

# Each with the field at fault.
IMPOSSIBLE = [
    ({"requests": {"memory": "4Gi"}, "limits": {"memory": "2Gi"}}, "requests.memory"),
    ({"requests": {"memory": "1Gi"}, "limits": {"memory": "1G"}}, "requests.memory"),
    ({"requests": {"cpu": "600m"}, "limits": {"cpu": "0.5"}}, "requests.cpu"),
    ({"requests": {"cpu": 1}, "limits": {"cpu": 0}}, "requests.cpu"),
    ({"limits": {"mem": "1Gi"}}, "limits.mem"),
    ({"limits": {"gpu": 1}}, "limits.gpu"),
    ({"requests": {"amd.com/gpu": 1}}, "requests.amd.com/gpu"),
    ({"requests": {"amd.com/gpu": 1}, "limits": {"amd.com/gpu": 2}}, "requests.amd.com/gpu"),
    ({"limits": {"amd.com/gpu": "500m"}}, "limits.amd.com/gpu"),
    ({"requests": {"cpu": 1, "hugepages-2Mi": "4Mi"}}, "requests.hugepages-2Mi"),
]
SUSPICIOUS = [
    ({"limits": {"cpu": "2Gi", "memory": "1"}}, ["limits.cpu", "limits.memory"]),
    ({"requests": {"memory": "512m"}}, ["requests.memory"]),
    ({"requests": {"cpu": 500}}, ["requests.cpu"]),
    ({"requests": {"ephemeral-storage": 20}}, ["requests.ephemeral-storage"]),
    ({"limits": {"memory": "512Ti"}}, ["limits.memory"]),
]
SOUND = [
    {"requests": {"cpu": "500m", "memory": "1024Mi"}, "limits": {"cpu": "0.5", "memory": "1Gi"}},
    {"requests": {"cpu": "0.1009"}, "limits": {"cpu": "0.1001"}},
    {"requests": {"cpu": 64, "memory": "512Gi"}},
    {"requests": {"cpu": 0, "memory": 0}},
    {"limits": {"memory": 2**31, "amd.com/gpu": 1, "hugepages-2Mi": "4Mi"}},
]
