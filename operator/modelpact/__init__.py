"""A model that breaks its contract gets no traffic.

The names in `__all__` are the Python API, which docs/python.md describes. Every submodule is private.
"""

__version__ = "0.1.0"
__all__ = ["EndpointContract", "ModelDeployment", "ModelPool", "ModelpactError", "Report", "Violation"]
__all__ += ["diff", "lint", "load", "verify"]

# Every process of ours imports this package, so it imports nothing, not even `typing`, until a name is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from modelpact.api.deployment import ModelDeployment
    from modelpact.api.endpoint import EndpointContract
    from modelpact.api.pool import ModelPool
    from modelpact.api.status import Report, Violation
    from modelpact.library.errors import ModelpactError
    from modelpact.library.public import diff, lint, load, verify
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'modelpact' has no attribute {name!r}")
        from modelpact.library import public

        return getattr(public, name)

    def __dir__():
        return [*__all__, "__version__"]
