"""The agent: it fetches, verifies and serves models, in a dedicated pod, a pool's pod or a staging Job.

Each revision gets one `ModelRunner`, which is given a source of records and a repository to put the model in.
"""
