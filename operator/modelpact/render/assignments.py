"""A pool pod's orders and seating, and the ConfigMaps that carry them to its agent."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass

from modelpact.agentapi.assignments import (
    ASSIGNMENTS_KEY,
    CONFIG_HASH_KEY,
    ModelManifest,
    PodAssignments,
    manifest_file_name,
)
from modelpact.agentapi.record import VerificationResult
from modelpact.api.deployment import Metadata
from modelpact.api.report import Report
from modelpact.api.schema import Json, fingerprint
from modelpact.api.status import Result
from modelpact.render.metadata import pool_child, without_empty
from modelpact.render.record import StoredRecord, samples_by_name

# A ConfigMap holds 1 MiB, so a pod mounts several as one folder. First fit leaves a page at least half full,
# which makes room for two orders in every slot, and for the seating.
PAGES, PAGE_BYTES, SLOT_BYTES = 10, 1000 * 1024, 4096


@dataclass(frozen=True)
class ManifestFile:
    """Its name holds its checksum, so a seating names the exact text that it means."""

    name: str
    text: str

    @property
    def slots(self) -> int:
        return math.ceil((len(self.name) + len(self.text)) / SLOT_BYTES)


def manifest_file(stored: StoredRecord) -> ManifestFile:
    """The record, less what only the operator reads."""
    record, examination = stored.record, stored.record.result
    if examination:
        known = {each.code: each.replace(message="", fix="") for each in examination.report.violations}
        failed = [
            each.replace(message="") for each in examination.report.checks if each.result is Result.FAILED
        ]
        report = Report(verdict=examination.report.verdict, checks=failed, violations=list(known.values()))
        examination = VerificationResult(
            attempt=examination.attempt, report=report, version=examination.version
        )
    record = record.replace(
        result=examination, size=None, requested=0, served=0, rolled_out=False, copies=None
    )
    files = samples_by_name(record.spec, stored.samples)
    samples = {name: base64.b64encode(content).decode() for name, content in files.items()}
    text = _text(ModelManifest(record=record, samples=samples).dump())
    return ManifestFile(manifest_file_name(record.name, record.revision, fingerprint(text)), text)


def page_name(pod: str, page: int) -> str:
    return f"{pod}-{page}"


def assignments_hash(seating: PodAssignments) -> str:
    return fingerprint(_text(seating.essentials()))


def pages(pool: Metadata, pod: str, seating: PodAssignments, orders: Mapping[str, str]) -> list[Json]:
    """The seating is on the first page, so one write changes it whole."""
    text = _text(seating.essentials())
    contents, sizes = [{ASSIGNMENTS_KEY: text, CONFIG_HASH_KEY: fingerprint(text)}], [len(text)]
    for file in sorted(
        {file for seat in seating.assignments.values() for file in seat.manifests} & orders.keys()
    ):
        size = len(file) + len(orders[file])
        page = next((page for page, used in enumerate(sizes) if used + size <= PAGE_BYTES), len(sizes))
        if page == len(sizes):
            contents.append({})
            sizes.append(0)
        contents[page][file] = orders[file]
        sizes[page] += size
    return [
        without_empty(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": pool_child(pool, page_name(pod, page)),
                "data": data,
            }
        )
        for page, data in enumerate(contents)
    ]


def read_assignments(text: str, edition: str) -> PodAssignments | None:
    """None if there is none, or somebody has edited it."""
    try:
        return PodAssignments.model_validate_json(text) if fingerprint(text) == edition else None
    except ValueError:
        return None


def _text(content: Json) -> str:
    return json.dumps(content, sort_keys=True, separators=(",", ":"))
