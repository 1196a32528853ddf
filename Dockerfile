# One image for the operator and the agent. The base needs glibc, libstdc++, and Python 3.11 or newer with venv.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS tools
RUN python3 -m venv /opt/tools && python3 -m venv --without-pip /opt/modelpact
ENV PIP_PYTHON=/opt/modelpact/bin/python PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source

# A stage of its own, so that other edits of pyproject.toml do not install everything again.
FROM tools AS requirements
COPY pyproject.toml ./
RUN python3 -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
    < pyproject.toml > requirements.txt

# Pods have a read-only root, where Python would compile every module at every start.
FROM tools AS dependencies
ARG PIP_INDEX_URL
COPY --from=requirements /source/requirements.txt ./
COPY requirements.lock ./
RUN /opt/tools/bin/pip install --no-compile --only-binary=:all: -r requirements.txt -c requirements.lock \
    && python3 -m compileall -q -j0 --invalidation-mode=unchecked-hash /opt/modelpact/lib
# A base that lacks a library should fail here, not in a model's pod.
RUN /opt/modelpact/bin/python -B -c 'import grpc, numpy, obstore, onnx'

FROM tools AS project
ARG PIP_INDEX_URL
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN /opt/tools/bin/pip install --no-compile --no-deps . \
    && python3 -m compileall -q --invalidation-mode=unchecked-hash /opt/modelpact/lib

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=modelpact org.opencontainers.image.licenses=Apache-2.0
COPY --from=dependencies /opt/modelpact /opt/modelpact
COPY --from=project /opt/modelpact /opt/modelpact
ENV PATH=/opt/modelpact/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["modelpact"]
