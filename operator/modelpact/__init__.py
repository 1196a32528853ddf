"""A model that breaks its contract gets no traffic."""

__version__ = "0.1.0"
