"""Kubernetes plumbing: a client, watches, a work queue, leader election, conditions and children."""
