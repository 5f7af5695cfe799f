from datetime import timedelta

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from foldcast.forecasters import refits
from foldcast.forecasters.protocol import TrainedMember
from foldcast.forecasters.versions import Slot, Version, in_force, split_by_version
from tests.support import START, at

days = st.integers(0, 60).map(lambda day: START + timedelta(days=day))
versions = st.builds(
    Version,
    st.just("m"),
    st.uuids().map(str),
    st.sampled_from([None, "crypto", "equity"]),
    days,
    st.booleans(),
    st.just(""),
    st.none() | days,
)


class Adapter(TrainedMember):
    per_class = follows_canary = True
    base_member = "base"


@given(st.lists(versions, max_size=6), st.lists(days, unique=True, min_size=1).map(sorted))
def test_each_origin_gets_the_version_in_force_then(stored, times):
    runs = split_by_version(pl.DataFrame({"origin_ts": times}), stored, "crypto")
    used = {time: version for version, origins in runs for time in origins["origin_ts"]}
    assert used == {time: version for time in times if (version := in_force(stored, "crypto", time))}
    assert all(version.promoted and version.trained_through <= time for time, version in used.items())


def test_versions_are_due_on_schedule_after_the_base_and_on_a_trip_but_not_past_the_known_canary():
    base = Version("base", "1", None, at("2023-05-05"), True, "")
    trips = refits.Trips([("crypto", at("2023-04-20")), ("equity", at("2023-04-21"))], at("2023-06-15"))
    due = refits.slots("adapter", Adapter(), START, {"crypto": at("2023-12-31")}, [base], trips)
    assert [(f"{slot.trained_through:%m-%d}", slot.cause) for slot in due] == [
        ("03-01", "schedule"),
        ("04-01", "schedule"),
        ("04-20", "canary"),
        ("05-05", "base"),
    ]


def test_a_version_waits_for_its_base_and_for_the_one_before():
    members = {"base": TrainedMember(), "adapter": Adapter()}
    base, early = Slot("base", None, at("2023-04-01")), Slot("adapter", "crypto", START)
    late = [Slot("adapter", name, at("2023-04-01")) for name in ("crypto", "equity")]
    assert set(refits.ready([base, early, *late], members)) == {base, early}


def test_versions_that_start_afresh_train_side_by_side():
    member = TrainedMember()
    due = [Slot("m", None, time) for time in (START, at("2023-04-01"), at("2023-07-01"))]
    assert refits.ready(due, {"m": member}) == due[:1]
    member.warm_start = False
    assert refits.ready(due, {"m": member}) == due
