"""A server's address, as people copy it from a client."""

import re

# A name with a dot and nothing after it is more likely a file in storage.
_ROUTE = re.compile(r"(https?://.+?)/v2/models/(?:([\w.-]+)/(?:infer|config|ready)|([\w-]+))/?")


def server_and_model(address: str, model_name: str | None) -> tuple[str, str | None]:
    """The route to a model names both. Any other address is left as it is."""
    route = _ROUTE.fullmatch(address)
    return (route[1], model_name or route[2] or route[3]) if route else (address, model_name)
