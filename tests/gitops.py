"""How Flux and Argo CD judge a resource."""

import subprocess

import yaml

from modelpact.sandbox import packages
from tests.generated import ROOT

# Argo CD runs Lua 5.1 with the base and table libraries, and without string, math or io.
_RUNNER = """
local script, out = assert(loadstring({script})), io.write
setfenv(script, {{obj = {obj}, ipairs = ipairs, pairs = pairs, type = type, table = table}})
getmetatable("").__index = nil
local health = script()
out(health.status, "\\n", health.message)
"""


def kstatus(resource):
    """The rules of cli-utils' pkg/kstatus for a kind that it does not know, in their order."""
    status, metadata = resource.get("status", {}), resource["metadata"]
    if "deletionTimestamp" in metadata:
        return "Terminating"
    if status.get("observedGeneration", metadata["generation"]) != metadata["generation"]:
        return "InProgress"
    conditions = [(condition["type"], condition["status"]) for condition in status.get("conditions", ())]
    for pair in conditions:
        if verdict := {("Reconciling", "True"): "InProgress", ("Stalled", "True"): "Failed"}.get(pair):
            return verdict
    return "Current" if dict(conditions).get("Ready", "True") == "True" else "InProgress"


def lua_program():
    return packages.environment("lua", ["lua=5.1"]) / "bin/lua"


def argocd(resource):
    """The status and message that the shipped script gives."""
    scripts = yaml.safe_load((ROOT / "integrations/argocd/argocd-cm.yaml").read_text())["data"]
    script = scripts[f"resource.customizations.health.modelpact.dev_{resource['kind']}"]
    program = _RUNNER.format(script=_lua(script), obj=_lua(resource))
    result = subprocess.run([lua_program(), "-"], input=program, capture_output=True, text=True)
    assert not result.stderr, result.stderr
    return tuple(result.stdout.split("\n", 1))


def _lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{_lua(key)}] = {_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(_lua, value)) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else str(value).lower()
