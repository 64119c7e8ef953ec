"""The event log, and the command that reads it."""

import csv
import os
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import pairwise

import pytest

from samples import failure, json_lines, run
from swarmlens.errors import InvalidInputError
from swarmlens.watch.event_log import EventLog
from swarmlens.watch.events import Event
from swarmlens.watch.unattended.outputs.log import LogWriter

EVENING = datetime.fromisoformat("2027-01-01T22:30Z").timestamp()


def test_events_are_filtered_counted_by_local_day_and_stay_text(tmp_path):
    states = ["unavailable", "open", "=1+1", "open", "unavailable", "open", "unavailable", "=1+1"]
    with EventLog(tmp_path / "events.db", writing=True) as log:
        for hour, change in enumerate(pairwise(states)):
            log.add(Event(EVENING + 3600 * hour, "yard", "gate", "change", *change))
        log.add(Event(EVENING, "porch", "faces", "visit", None, "open", 0.9))
    command, berlin = ("events", "--home", tmp_path), os.environ | {"TZ": "CET-1"}

    days = json_lines(*command, "--daily", "--camera=yard", "--label=open", env=berlin)
    # The return from an outage is no new opening.
    assert [(day["day"], day["count"]) for day in days] == [("2027-01-01", 1), ("2027-01-02", 1)]
    times = ("--since=2027-01-02", "--until=2027-01-02 03:00")
    found = json_lines(*command, *times, "--view=gate", "--last=2", env=berlin)
    assert [(event["time"], event["new"]) for event in found] == [
        ("2027-01-02T01:30:00.000+01:00", "open"),
        ("2027-01-02T02:30:00.000+01:00", "unavailable"),
    ]
    rows = list(csv.DictReader(run(*command, "--csv").stdout.lstrip("\ufeff").splitlines()))
    assert [row["new"] for row in rows[:2]] == ["open", "'=1+1"]
    assert run(*command, "--kind=visit").stdout.endswith("porch/faces  visit: open  90%\n")
    assert "is not a time" in failure(*command, "--since=yesterweek")


def test_a_state_that_returns_after_a_doubt_or_an_outage_counts_once(tmp_path):
    states = "unavailable open unknown open unknown unavailable unknown unavailable open shut open"
    with EventLog(tmp_path / "log", writing=True) as log:
        for change in pairwise(states.split()):
            log.add(Event(EVENING, "yard", "gate", "change", *change))
        counts = dict(row[-2:] for row in log.daily_counts({}))
    assert counts == {"open": 2, "shut": 1, "unknown": 2, "unavailable": 2}


def test_the_log_stops_growing(tmp_path):
    sizes = []
    for batch in range(3):
        with EventLog(file := tmp_path / "log", writing=True) as log:
            for number in range(150):
                log.add(Event(150 * batch + number, "a", "b", "visit", None, "c"), most=50)
            times = [event.time for event in log.events({})]
        sizes.append(file.stat().st_size)
    assert times == list(range(400, 450))
    assert sizes[2] <= sizes[0] + 4096


@pytest.mark.parametrize(
    "damage", ["time = 'noon'", "time = 1e300", "confidence = 'x'", "old = x'ff'"]
)
def test_a_damaged_event_is_named_and_the_others_can_be_read(tmp_path, damage):
    with EventLog(file := tmp_path / "events.db", writing=True) as log:
        for camera in ("yard", "porch"):
            log.add(Event(EVENING, camera, "gate", "change", "open", "shut", 0.9))
        with closing(sqlite3.connect(file)) as other, other:
            other.execute(f"UPDATE events SET {damage} WHERE number = 2")
        for read in (log.events, log.daily_counts):
            with pytest.raises(InvalidInputError, match=r"number 2 in .* is damaged"):
                list(read({}))
            assert len(list(read({"camera": "yard"}))) == 1


def test_a_file_of_another_kind_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes, " * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE events (mine)")
    for file in list(tmp_path.iterdir()):
        before = file.read_bytes()
        with pytest.raises(InvalidInputError, match=r"is not a"):
            EventLog(file, writing=True)
        assert file.read_bytes() == before


def test_events_wait_while_the_log_cannot_be_written(tmp_path):
    writer = LogWriter(file := tmp_path / "log", 10, [("a", "b")])
    with closing(writer), closing(sqlite3.connect(file)) as other, EventLog(file) as log:
        other.execute("ALTER TABLE events RENAME TO away")
        writer.tell(event := Event(0, "a", "b", "visit", None, "c"))
        writer.tick()
        other.execute("ALTER TABLE away RENAME TO events")
        assert list(log.events({})) == []
        writer.tick()
        assert list(log.events({})) == [event]
