"""The rollout state machine, the same for every target: records and replicas in, a plan and a status out."""
