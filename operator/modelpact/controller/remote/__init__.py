"""Probing, from the operator, a server that has no agent beside it."""
