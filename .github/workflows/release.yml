# Publishes the package, the image and the chart. CONTRIBUTING.md has the procedure and the one-time set-up.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag, the package, the chart and the changelog agree
        run: .github/check-release.sh "$GITHUB_REF_NAME"
      - name: Check that a registry is set
        env:
          REGISTRY: ${{ vars.CONTAINER_REGISTRY }}
        run: ': "${REGISTRY:?set the repository variable CONTAINER_REGISTRY}"'

  test:
    needs: check
    uses: ./.github/workflows/test.yml

  build-package:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install build && python -m build
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: dist/

  publish-image-and-chart:
    needs: [test, build-package]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.CONTAINER_REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Choose the names, which a registry wants in lower case
        run: |
          {
            echo "VERSION=${GITHUB_REF_NAME#v}"
            echo "REPOSITORY=$REGISTRY/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >> "$GITHUB_ENV"
      - name: Build the image, and a chart that uses it
        run: |
          make image IMAGE="$REPOSITORY:$VERSION"
          sed -i "s|^  repository: modelpact$|  repository: $REPOSITORY|" charts/modelpact/values.yaml
          helm template charts/modelpact --kube-version=1.30.0 | grep -F "$REPOSITORY:$VERSION"
          helm package charts/modelpact
      - name: Push both
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$REPOSITORY:$VERSION"
          helm push "modelpact-$VERSION.tgz" "$CHARTS"

  # Last, because a version on PyPI can never be uploaded again. This job runs none of the repository's code.
  publish-package:
    needs: publish-image-and-chart
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: package
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
