"""A batch size that was frozen at export. TorchScript states no shapes, so only its answers show it."""

from collections import defaultdict
from dataclasses import replace

from modelpact.api.contract import BATCH
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.conformance import axis_sizes
from modelpact.contract.findings import Finding
from modelpact.contract.terms import Terms


class RowCounts:
    """How many rows each output had, for requests of how many."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._seen: dict[str, set[tuple[int, int]]] = defaultdict(set)

    def note(self, inputs: Arrays, answer: Arrays) -> None:
        if (sent := axis_sizes(self._terms, inputs).get(BATCH)) is None:
            return
        for tensor in self._terms.outputs:
            if tensor.shape[:1] == [BATCH] and tensor.name in answer and answer[tensor.name].ndim:
                self._seen[tensor.name].add((sent, len(answer[tensor.name])))

    def explained(self, finding: Finding) -> Finding:
        """A wrong shape is only the effect, where an output keeps its rows whatever the batch."""
        return replace(finding, violations=tuple(map(self._cause, finding.violations)))

    def _cause(self, violation: Violation) -> Violation:
        seen = self._seen.get(violation.tensor or "", set())
        batches, rows = sorted({sent for sent, _ in seen}), {got for _, got in seen}
        if violation.code != codes.SHAPE_MISMATCH.name or len(batches) < 2 or len(rows) > 1:
            return violation
        size = rows.pop()
        return codes.BATCH_AXIS_FIXED.at(
            f"the first axis of {violation.tensor} is {size} for a batch of {batches[0]} and of "
            f"{batches[-1]} alike, so the model does not follow the batch",
            tensor=violation.tensor,
            expected=BATCH,
            observed=size,
            fix="export it with a free batch (tracing freezes len(x), int() and a loop over the rows: use "
            f"x.size(0), or torch.jit.script), or write {size} in place of batch and turn batching off",
            stage=violation.stage,
        )
