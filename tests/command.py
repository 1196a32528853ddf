"""Running `modelpact` as a user does."""

import json
import subprocess
import sys


def modelpact(*arguments, input=None, **options):
    command = [sys.executable, "-m", "modelpact", *map(str, arguments)]
    result = subprocess.run(command, input=input, capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def report(*arguments, **options):
    """The exit status, and the one report that `-o json` prints."""
    result = modelpact(*arguments, "-o", "json", **options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def errors(report):
    return [violation["code"] for violation in report["violations"] if violation["severity"] == "Error"]
