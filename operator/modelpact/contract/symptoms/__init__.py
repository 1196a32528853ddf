"""Patterns in the errors of Triton, its backends and their runtimes, with causes. The first match wins.

Every gap in a pattern is bounded, so that matching takes time in proportion to the text.
"""
