"""From the members' wishes to each pod's seats. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from modelpact.agentapi.assignments import Assignment
from modelpact.api.pool import PoolSpec
from modelpact.controller.modelpool.fleet import Fleet
from modelpact.controller.modelpool.names import assign_names
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.placement import Demand, Host, Load, Placement, place
from modelpact.controller.modelpool.requests import PlacementRequest, RequestedRevision
from modelpact.controller.modelpool.shortfalls import roomiest_first, shortfall
from modelpact.kube.blockers import Blocker
from modelpact.render.pod import DRAIN_SECONDS

# gRPC spreads the ages of connections by a tenth.
JITTER = 1.1

# By member, and then by pod.
Seats = dict[str, dict[str, Assignment]]


@dataclass(frozen=True)
class Plan:
    assignments: Seats
    shortfalls: Mapping[str, Blocker]
    # The owning member, by served name.
    owners: Mapping[str, str]

    def by_pod(self) -> dict[str, dict[str, Assignment]]:
        seatings: dict[str, dict[str, Assignment]] = defaultdict(dict)
        for member, seats in self.assignments.items():
            for pod, seat in seats.items():
                seatings[pod][member] = seat
        return seatings


def as_seated(pods: Sequence[PoolPod], wishes: Mapping[str, PlacementRequest | None], now: datetime) -> Seats:
    """The seats that remain, with what the agents now say of them."""
    seats: Seats = defaultdict(dict)
    for pod in pods:
        linger = timedelta(seconds=pod.connection_age * JITTER + DRAIN_SECONDS)
        for member, seat in pod.assignments.items():
            wish = wishes.get(member, PlacementRequest(seat.uid))
            if wish is None or seat.uid not in ("", wish.uid):
                continue
            if seat.leaving and seat.since and now - seat.since > linger:
                continue
            report = pod.told_of(member, wish.uid)
            holding = report.active_revision if report else seat.active_revision
            same = (seat.uid, seat.active_revision) == (wish.uid, holding)
            seats[member][pod.name] = seat if same else seat.replace(uid=wish.uid, active_revision=holding)
    return seats


def hosts_of(spec: PoolSpec, ranks: Mapping[str, int | None], seats: Seats) -> list[Host]:
    held: dict[str, dict[str, Load]] = {pod: {} for pod in ranks}
    for member, places in seats.items():
        for pod in places.keys() & held.keys():
            held[pod][member] = Load(places[pod].memory, places[pod].slots)
    return [Host(pod, spec.offered, held[pod], rank) for pod, rank in ranks.items()]


def decide(
    spec: PoolSpec,
    pods: Sequence[PoolPod],
    fleet: Fleet,
    wishes: Mapping[str, PlacementRequest | None],
    owners: Mapping[str, str],
    now: datetime,
) -> Plan:
    """The seats of a member that has not spoken stay as they are."""
    seats = as_seated(pods, wishes, now)
    naming = assign_names(owners, wishes, seats)
    granted = naming.granted
    bases = place(hosts_of(spec, fleet.ranks, seats), _base_demands(spec, fleet, granted, seats))
    trials = place(bases.hosts, _trial_demands(spec, fleet, granted, seats, bases))
    staying = [pod for pod in pods if pod.name not in fleet.vacating]
    # No more room is on its way.
    settled = not fleet.missing and all(
        pod.pod.ready and not any(seat.leaving for seat in pod.assignments.values()) for pod in staying
    )
    usher = _Usher(spec, {pod.name: pod for pod in pods}, fleet, settled, now)
    shortfalls, rooms = dict(naming.clashes), roomiest_first(trials.hosts)
    for member, wish in granted.items():
        homes, trial = bases.homes.get(member, []), trials.homes.get(member, [])
        seats[member] = usher.assignments(member, wish, seats[member], homes, trial)
        for version, found, copies in ((wish.trial, trial, 1), (wish.base, homes, wish.copies)):
            if version and wish.copies and len(found) < copies and member not in shortfalls:
                shortfalls[member] = shortfall(spec, version, copies, found, rooms, settled)
    return Plan({member: places for member, places in seats.items() if places}, shortfalls, naming.owners)


def _base_demands(
    spec: PoolSpec, fleet: Fleet, wishes: Mapping[str, PlacementRequest], seats: Seats
) -> Iterator[Demand]:
    for member, wish in wishes.items():
        if wish.base:
            own = seats[member]
            homes = sorted(
                own.keys() - fleet.vacating,
                key=lambda pod: (own[pod].leaving, not own[pod].active_revision, not own[pod].manifests, pod),
            )
            yield Demand(member, wish.base.load(spec), wish.copies, homes)


def _trial_demands(
    spec: PoolSpec, fleet: Fleet, wishes: Mapping[str, PlacementRequest], seats: Seats, bases: Placement
) -> Iterator[Demand]:
    for member, wish in wishes.items():
        if wish.trial and wish.copies:
            own = {pod: seat for pod, seat in seats[member].items() if pod not in fleet.vacating}
            begun = [
                pod
                for pod, seat in own.items()
                if wish.trial.revision in (seat.active_revision, *seat.revisions)
            ]
            others = sorted(bases.homes.get(member, ()), key=lambda pod: fleet.ranks[pod] != 0)
            yield Demand(member, wish.trial.load(spec), 1, list(dict.fromkeys([*begun, *others])))


@dataclass(frozen=True)
class _Usher:
    spec: PoolSpec
    pods: Mapping[str, PoolPod]
    fleet: Fleet
    settled: bool
    now: datetime

    def assignments(
        self,
        member: str,
        wish: PlacementRequest,
        before: Mapping[str, Assignment],
        homes: list[str],
        trial: list[str],
    ) -> dict[str, Assignment]:
        """A copy that has lost its place goes on serving until those that replace it do."""
        after = {}
        for pod in dict.fromkeys([*homes, *trial]):
            versions = [each for each, on in ((wish.base, homes), (wish.trial, trial)) if each and pod in on]
            after[pod] = self._seat(wish, versions, before.get(pod))
        answering = {
            pod
            for pod, seat in before.items()
            if not seat.leaving and self.pods[pod].answers_for(member, wish.uid)
        }
        replaced, has_place = after.keys() <= answering, bool(after)
        for pod in sorted(
            before.keys() - after.keys(), key=lambda pod: (pod not in self.fleet.vacating, pod)
        ):
            seat = before[pod]
            if seat.leaving:
                after[pod] = seat
            elif seat.active_revision or member in self.pods[pod].labelled:
                must_go = pod in self.fleet.retiring and (has_place or self.fleet.retiring[pod])
                # A ready pod has brought back all that it can, so this copy was kept out, and is no loss.
                useless = self.pods[pod].pod.ready and not self.pods[pod].has_loaded(member, wish.uid)
                spare = len(answering - {pod}) >= wish.copies
                if spare or useless or (must_go and replaced and self.settled):
                    answering.discard(pod)
                    after[pod] = seat.replace(manifests=[], fetch_only=False, leaving=True, since=self.now)
                else:
                    own = [each.order.name for each in wish.versions if each.revision == seat.active_revision]
                    after[pod] = seat.replace(manifests=own, fetch_only=False)
        return after

    def _seat(
        self, wish: PlacementRequest, versions: list[RequestedRevision], before: Assignment | None
    ) -> Assignment:
        load = versions[0].load(self.spec) | versions[-1].load(self.spec)
        names, revisions = {each.served_name for each in versions}, [each.revision for each in versions]
        if before and before.active_revision not in (
            None,
            *revisions,
        ):  # An earlier revision has yet to make way.
            load, names = load | Load(before.memory, before.slots), names | set(before.names)
        return Assignment(
            uid=wish.uid,
            manifests=[each.order.name for each in versions],
            fetch_only=not versions[-1].is_measured,
            memory=load.memory,
            slots=load.slots,
            copies=wish.copies,
            names=sorted(names),
            active_revision=before and before.active_revision,
            since=before.since if before and before.revisions == revisions else self.now,
        )
