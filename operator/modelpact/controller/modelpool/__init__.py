"""The reconciler of ModelPools.

A *member* is a ModelDeployment that runs in a pool. A *copy* is one of its replicas, since a pool's own
`replicas` are its pods. An *assignment* tells a pod's agent which revisions of a member to load.
"""
