"""The rules that turn verdicts into a view's states, visits and events."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlens import Prediction, Verdict
from swarmlens.watch.steady_state import HOLD_SECONDS
from swarmlens.watch.unattended.view_state import ViewState

LETTERS = {"unknown": "?", "unavailable": "!", "nobody": "-", "mixed": "x"}


def watch(frames, hold=HOLD_SECONDS, rate=5):
    """A frame has a letter for each face, a capital if unsure, or is a fault `!` or blank `_`.

    A digit before the letters is the first face's number. It gives the states and the events.
    """
    events, shown = [], ""
    state = ViewState("camera", "view", hold, events.append)
    for number, frame in enumerate(frames.split()):
        first = int(frame[0]) if frame[0].isdigit() else None
        faces = tuple(
            Prediction(label.lower(), 0.9, label.islower(), track=first and first + place)
            for place, label in enumerate(filter(str.isalpha, frame))
        )
        if frame == "!":
            state.fail("lost")
        else:
            state.see(Verdict(number, faces, blank=frame == "_"), number / rate)
        shown += LETTERS.get(state.name, state.name)
    return shown, events


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("a a a a", "!!aa"),
        ("a a a b a A a _ a", "!!aaaaaaa"),
        ("a a a b b b", "!!aaab"),
        ("a a a A A A A A", "!!aaaa??"),
        ("a a a b c b c b", "!!aaaa??"),
        ("A A A A A", "!!!!?"),
        ("a a a ! a a a", "!!a!!!a"),
        ("a a a _ _ _ _ a a a a a", "!!aaa!!!!!!a"),
        ("aa aa aa ab ab ab - - -", "!!aaaxxx-"),
        ("aa aa aa aA aA aA aA", "!!aaaa?"),
    ],
)
def test_a_state_is_steady(frames, expected):
    assert watch(frames)[0] == expected


def test_a_long_hold_ignores_a_passer_by_but_not_a_cover():
    shown, _ = watch("a " * 12 + "b " * 7 + "a " * 9 + "_ " * 3, hold=2)
    assert shown.strip("!") == "a" * 20
    assert shown.endswith("!")


def test_a_slow_camera_needs_two_frames():
    assert watch("a a b a b b", rate=0.1)[0] == "!aaaab"


@given(st.lists(st.sampled_from("aaabbA_!"), min_size=5), st.sampled_from([1, 5, 30]))
def test_events_form_a_chain_and_a_label_rests_on_recent_frames(frames, rate):
    shown, events = watch(" ".join(frames), rate=rate)
    assert [event.old for event in events] == ["unavailable", *(e.new for e in events)][:-1]
    assert all(event.old != event.new for event in events)
    for end, letter in enumerate(shown, 1):
        since_fault = "".join(frames[:end]).rpartition("!")[2].replace("_", "")
        assert letter in "?!" or letter in since_fault[-int(2 * HOLD_SECONDS * rate) - 2 :]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("1a " * 30, "a"),
        ("1a 1a 1a - - 1a 1a 1a 1b 1b 1b 1b", "a"),
        ("1a 1a 1a 1ab 1ab 1ab 3a 3a 3a", "a b a"),
        ("1A 1A 1A 1A 1A 1A 1b 1b 1b", "b"),
        ("1A " * 6 + "- " * 13, "unknown"),
        ("1A " * 6 + "!", "unknown"),
        ("1a " + "- " * 13, ""),
    ],
)
def test_a_visit_counts_once(frames, expected):
    assert [event.new for event in watch(frames)[1] if event.kind == "visit"] == expected.split()
