from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from modelpact.agentapi.assignments import SLOTS
from modelpact.controller.modelpool.placement import Demand, Host, Load, Room, place

loads = st.builds(Load, st.integers(1, 40), st.sampled_from([1, 1, 1, 150]))
pools = st.lists(st.tuples(st.integers(0, 120), st.sampled_from([0, 0, 1, None])), max_size=6).map(
    lambda pods: [Host(f"pod-{index}", capacity, rank=rank) for index, (capacity, rank) in enumerate(pods)]
)
demands = st.lists(st.tuples(loads, st.integers(0, 4)), max_size=25).map(
    lambda models: [Demand(f"m{index}", *model) for index, model in enumerate(models)]
)
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def at_home(wanted, placed):
    return [replace(each, homes=placed.homes[each.model]) for each in wanted]


@quick
@given(pools, demands)
def test_every_pod_keeps_room_for_a_second_revision_of_any_of_its_models(hosts, wanted):
    placed = place(hosts, wanted)
    for host in hosts:
        held = [each.load for each in wanted if host.name in placed.homes[each.model]]
        used = sum(load.memory for load in held)
        assert all(used + load.memory <= host.capacity for load in held)
        assert sum(load.slots for load in held) <= SLOTS
        assert host.rank is not None or not held


@quick
@given(pools, demands)
def test_copies_are_on_different_pods_and_one_is_left_out_only_if_no_pod_has_room(hosts, wanted):
    placed = place(hosts, wanted)
    for each in wanted:
        homes = placed.homes[each.model]
        assert len(set(homes)) == len(homes) <= each.copies
        others = [host for host in placed.hosts if host.rank is not None and host.name not in homes]
        assert len(homes) == each.copies or not any(Room(host).take(each.model, each.load) for host in others)


@quick
@given(pools, demands, loads, st.integers(1, 4))
def test_a_new_model_moves_no_other(hosts, wanted, load, copies):
    before = place(hosts, wanted)
    after = place(before.hosts, [Demand("new", load, copies), *at_home(wanted, before)])
    assert {model: after.homes[model] for model in before.homes} == before.homes


@quick
@given(pools, demands)
def test_neither_a_new_pod_nor_a_smaller_offer_moves_a_copy(hosts, wanted):
    before = place(hosts, wanted)
    changed = [*(replace(host, capacity=0) for host in before.hosts), Host("new", 1000)]
    after = place(changed, at_home(wanted, before))
    assert all(after.homes[model][: len(homes)] == homes for model, homes in before.homes.items())


@quick
@given(pools, demands, st.randoms())
def test_the_order_of_the_input_does_not_matter(hosts, wanted, chance):
    shuffled = (chance.sample(each, len(each)) for each in (hosts, wanted))
    assert place(*shuffled).homes == place(hosts, wanted).homes


@quick
@given(pools, demands)
def test_the_largest_fit_is_exact(hosts, wanted):
    for host in place(hosts, wanted).hosts:
        largest = Room(host).largest_fit
        assert not largest or Room(host).take("new", Load(largest))
        assert not Room(host).take("new", Load(largest + 1))


def test_no_model_gets_a_second_copy_before_another_has_its_first():
    placed = place([Host("a", 20), Host("b", 20)], [Demand("big", Load(10), 2), Demand("small", Load(9), 1)])
    assert placed.homes == {"big": ["a"], "small": ["b"]}


def test_a_model_that_outgrows_its_pod_is_given_another_and_still_counts_on_the_first():
    hosts = [Host("a", 30, {"grown": Load(10), "other": Load(10)}), Host("b", 30)]
    placed = place(hosts, [Demand("grown", Load(15), 1, ["a"]), Demand("other", Load(10), 1, ["a"])])
    assert placed.homes == {"grown": ["b"], "other": ["a"]}
    assert placed.hosts[0].held == hosts[0].held
