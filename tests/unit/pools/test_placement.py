from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from modelpact.agentapi.assignments import SLOTS
from modelpact.controller.modelpool.placement import Demand, Footprint, PodUsage, place

footprints = st.builds(Footprint, st.integers(1, 40), st.sampled_from([1, 1, 1, 150]))
pools = st.lists(st.tuples(st.integers(0, 120), st.sampled_from([0, 0, 1, None])), max_size=6).map(
    lambda pods: [
        PodUsage(f"pod-{index}", capacity, rank=rank) for index, (capacity, rank) in enumerate(pods)
    ]
)
demands = st.lists(st.tuples(footprints, st.integers(0, 4)), max_size=25).map(
    lambda models: [Demand(f"m{index}", *model) for index, model in enumerate(models)]
)
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def as_placed(wanted, placed):
    return [replace(demand, preferred=placed.locations[demand.model]) for demand in wanted]


@quick
@given(pools, demands)
def test_every_pod_keeps_room_for_a_second_revision_of_any_of_its_models(pods, wanted):
    placed = place(pods, wanted)
    for pod in pods:
        held = [demand.footprint for demand in wanted if pod.name in placed.locations[demand.model]]
        used = sum(footprint.memory for footprint in held)
        assert all(used + footprint.memory <= pod.capacity for footprint in held)
        assert sum(footprint.slots for footprint in held) <= SLOTS
        assert pod.rank is not None or not held


@quick
@given(pools, demands)
def test_copies_are_on_different_pods_and_one_is_left_out_only_if_no_pod_has_room(pods, wanted):
    placed = place(pods, wanted)
    for demand in wanted:
        locations = placed.locations[demand.model]
        assert len(set(locations)) == len(locations) <= demand.copies
        others = [pod for pod in placed.pods if pod.rank is not None and pod.name not in locations]
        assert len(locations) == demand.copies or not any(
            replace(pod).add(demand.model, demand.footprint) for pod in others
        )


@quick
@given(pools, demands, footprints, st.integers(1, 4))
def test_a_new_model_moves_no_other(pods, wanted, footprint, copies):
    before = place(pods, wanted)
    after = place(before.pods, [Demand("new", footprint, copies), *as_placed(wanted, before)])
    assert {model: after.locations[model] for model in before.locations} == before.locations


@quick
@given(pools, demands)
def test_neither_a_new_pod_nor_a_smaller_offer_moves_a_copy(pods, wanted):
    before = place(pods, wanted)
    changed = [*(replace(pod, capacity=0) for pod in before.pods), PodUsage("new", 1000)]
    after = place(changed, as_placed(wanted, before))
    assert all(
        after.locations[model][: len(locations)] == locations for model, locations in before.locations.items()
    )


@quick
@given(pools, demands, st.randoms())
def test_the_order_of_the_input_does_not_matter(pods, wanted, chance):
    shuffled = (chance.sample(items, len(items)) for items in (pods, wanted))
    assert place(*shuffled).locations == place(pods, wanted).locations


@quick
@given(pools, demands)
def test_the_largest_fit_is_exact(pods, wanted):
    for pod in place(pods, wanted).pods:
        largest = pod.largest_fit
        assert not largest or replace(pod).add("new", Footprint(largest))
        assert not replace(pod).add("new", Footprint(largest + 1))


def test_no_model_gets_a_second_copy_before_another_has_its_first():
    placed = place(
        [PodUsage("a", 20), PodUsage("b", 20)],
        [Demand("big", Footprint(10), 2), Demand("small", Footprint(9), 1)],
    )
    assert placed.locations == {"big": ["a"], "small": ["b"]}


def test_a_model_that_outgrows_its_pod_is_given_another_and_still_counts_on_the_first():
    pods = [PodUsage("a", 30, {"grown": Footprint(10), "other": Footprint(10)}), PodUsage("b", 30)]
    placed = place(pods, [Demand("grown", Footprint(15), 1, ["a"]), Demand("other", Footprint(10), 1, ["a"])])
    assert placed.locations == {"grown": ["b"], "other": ["a"]}
    assert placed.pods[0].models == pods[0].models
