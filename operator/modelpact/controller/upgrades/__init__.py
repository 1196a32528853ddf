"""Giving running models a new agent, a few at a time, when an administrator asks for it."""
