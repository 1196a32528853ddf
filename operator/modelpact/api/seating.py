"""What the operator and a pool's agents tell each other. It is stored, so fields may only be added."""

from datetime import datetime

from pydantic import Field

from modelpact.api.record import PodReport, Record, Token
from modelpact.api.replacement import Replacement
from modelpact.api.schema import Json, Schema

SEATING_KEY, EDITION_KEY = "seating.json", "edition"
# A pod has this many. Each model takes one label and at least one slot, so this bounds both the pod's labels
# and its ConfigMaps.
SLOTS = 500


class Order(Schema):
    """One revision, with all that an agent needs to fetch, verify and serve it."""

    record: Record
    # In base64, by the sample's name.
    samples: dict[str, str] = Field({})


class Seat(Schema):
    """One ModelDeployment's place on one pod."""

    # Empty where the seating was lost, and only the pod's labels told of the model.
    uid: str = ""
    # The files of its orders, the one most wanted last. With none, the agent keeps what it has.
    orders: list[str] = Field([])
    # The last order is only to be fetched: until its size is known, no memory is set aside for it.
    fetch_only: bool = False

    # The rest is the operator's own note.
    memory: int = 0
    slots: int = 1
    copies: int = 1
    # What clients call the revisions.
    names: list[str] = Field([])
    # The revision that the agent last said it holds under such a name.
    holding: str | None = None
    # The Service has stopped selecting the pod, and the copy waits for old connections to end.
    leaving: bool = False
    # When its revisions last changed, or it began to leave.
    since: datetime | None = None

    @property
    def revisions(self) -> list[str]:
        return [revision_of(file) for file in self.orders]


class Seating(Schema):
    # By the resource's name.
    seats: dict[str, Seat] = Field({})


class SeatReport(Schema):
    uid: Token
    holding: Token | None = None
    # What it holds is loaded, and has passed the gate, in the Triton process that runs now.
    serving: bool = False
    revisions: dict[Token, PodReport] = Field({}, max_length=4)


class PoolReport(Schema):
    """A pool agent's answer to GET /report."""

    edition: Token = ""
    seats: dict[Token, SeatReport] = Field({}, max_length=2 * SLOTS)


class PoolFallback(Schema):
    """The revision of a pool that last had a ready pod. Only the operator reads it."""

    revision: str
    # The fields of the spec that shape a pod, and the Triton image that it got.
    settings: Json
    image: str | None = None
    # The revision that Replace is putting in its place, and how that stands if it is held up.
    attempted: str | None = None
    replacement: Replacement | None = None


def order_file(name: str, revision: str, checksum: str) -> str:
    return f"{name}.{revision}.{checksum}.json"


def revision_of(file: str) -> str:
    return file.split(".")[1]


def checksum_of(file: str) -> str:
    return file.split(".")[2]
