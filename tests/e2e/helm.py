"""Helm, and the release that the tests run against."""

import json
import subprocess
from pathlib import Path

from modelpact.sandbox import packages

CHART = Path(__file__).parents[2] / "charts/modelpact"
RELEASE, NAMESPACE = "modelpact", "modelpact-system"


class HelmError(Exception):
    pass


def program():
    return packages.environment("helm", ["kubernetes-helm=4.2"]) / "bin/helm"


def helm(*arguments, values=None):
    command = [program(), *arguments, *([] if values is None else ["--values=-"])]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if result.returncode:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


class Release:
    def __init__(self, kubeconfig):
        self._flags = (f"--kubeconfig={kubeconfig}", f"--namespace={NAMESPACE}")

    def values(self):
        return json.loads(helm("get", "values", RELEASE, "--output=json", *self._flags))

    def exists(self):
        return RELEASE in helm("list", "--short", *self._flags).split()

    def apply(self, values):
        """Install or upgrade, and return once the operator is ready."""
        options = ("--install", "--create-namespace", "--reset-values", "--wait", "--timeout=3m")
        helm("upgrade", RELEASE, CHART, *options, *self._flags, values=values)

    def uninstall(self):
        helm("uninstall", RELEASE, "--ignore-not-found", *self._flags)
