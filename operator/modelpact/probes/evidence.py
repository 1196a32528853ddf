"""What the probes that compare answers have learned so far, and pass on to each other."""

from dataclasses import dataclass, field

from modelpact.contract.arrays import Arrays


@dataclass
class Pool:
    """Distinct rows of one shape. Where a request cannot be split, a row is a whole request."""

    rows: list[Arrays]
    # The outputs that it is for. None is all of them.
    outputs: frozenset[str] | None = None
    # Whether new rows like these can be made up.
    made_up: bool = False
    # Whether it has values that the contract does not promise.
    guessed: bool = False
    # Each row's answers alone, once they have been asked for.
    alone: list[list[Arrays]] | None = None


@dataclass(frozen=True)
class Witnesses:
    """Requests on which a fault would show, and the outputs that were the same for every input tried."""

    requests: list[Arrays]
    constant: list[str]


@dataclass
class Evidence:
    pools: list[Pool] | None = None
    witnesses: Witnesses | None = None
    # The pools that a search for differing answers added, and what it could not do.
    found: list[Pool] = field(default_factory=list)
    search_limit: str = ""
    # Outputs that differed between two runs of one request.
    unsteady: set[str] = field(default_factory=set)
    # Outputs in which a check of batches could not have seen a fault, and how far their answers did differ.
    wanted: set[str] = field(default_factory=set)
    widest: dict[str, float] = field(default_factory=dict)
    # Outputs in which concurrent requests got answers that were plainly their own, or were not.
    recognised: set[str] = field(default_factory=set)
    unrecognised: set[str] = field(default_factory=set)

    def forget_answers(self) -> None:
        """A probe that runs again must not build on the answers that may have misled it."""
        self.pools = self.witnesses = None
        for pool in self.found:
            pool.alone = None
