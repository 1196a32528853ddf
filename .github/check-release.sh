#!/usr/bin/env bash
# Usage: .github/check-release.sh vX.Y.Z, in the repository's root.
# Fails unless the package, the chart and the changelog all have the tag's version.
set -euo pipefail

tag=${1:?give the tag, such as v1.2.3}
if [[ ! $tag =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
  echo "the tag $tag is not of the form v1.2.3" >&2
  exit 1
fi
version=${tag#v}
status=0

require_line() {
  if ! grep -qxF -- "$2" "$1"; then
    echo "$1 lacks the line: $2" >&2
    status=1
  fi
}

require_line operator/modelpact/__init__.py "__version__ = \"$version\""
require_line charts/modelpact/Chart.yaml "version: $version"
require_line charts/modelpact/Chart.yaml "appVersion: $version"
require_line CHANGELOG.md "## $version"
exit $status
