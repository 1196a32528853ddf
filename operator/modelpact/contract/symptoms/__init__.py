"""The words by which Triton, its backends and their runtimes give a cause away. The first match wins.

Every gap in a pattern is bounded, so that matching takes time in proportion to the text.
"""
