"""The scheduler on a fake clock: no test here waits for real."""

import threading

import pytest

from tests.support import wait_for
from trysquare.archive.records import Usage
from trysquare.execution.executor import AttemptResult
from trysquare.launch.backoff import LONGEST_PAUSE, MOST_STRIKES, PATIENCE
from trysquare.launch.conditions import EveryCellOverflows, FailureStreak, PaidCall
from trysquare.launch.events import Events, Paused, Resumed
from trysquare.launch.scheduler import Scheduler
from trysquare.spec.model import Run

DONE = AttemptResult("finished", usage=Usage(input=1, output=1))
BAD_KEY = AttemptResult("provider_error", "401 bad key")


def turned_away(cause="rate_limit", **fields):
    return AttemptResult("provider_error", "429", cause, **fields)


def call(number, cell="base", judge=""):
    return PaidCall(Run(f"{cell}{number}", cell, number), judge)


class FakeClock:
    """Time passes only when calls wait for it and none is running, and then at once."""

    def __init__(self):
        self.time = 0
        self.is_busy = lambda: False

    def now(self):
        return self.time

    def wait(self, changed, seconds):
        if seconds is None or self.is_busy():
            assert changed.wait(30), "nothing woke the call"
        else:
            self.time += seconds


class Rig:
    def __init__(self, slots=1):
        self.clock, self.events, self.starts = FakeClock(), [], []
        self.scheduler = Scheduler(slots, Events(self.events.append), self.clock)
        self.clock.is_busy = lambda: bool(self.scheduler._running)

    def run(self, one, provider, attempts=3):
        def pay():
            self.starts.append((one, self.clock.time))
            return provider(one)

        return self.scheduler.run(one, pay, attempts)

    def run_all(self, calls, provider):
        """Each call gets a thread, and the threads arrive in the wrong order."""
        for one in calls:
            self.scheduler.expect(one)
        threads = [threading.Thread(target=self.run, args=(one, provider)) for one in calls]
        for thread in reversed(threads):
            thread.start()
        for thread in threads:
            thread.join()

    @property
    def times(self):
        return [time for _, time in self.starts]

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


def test_calls_start_in_the_order_expected_with_judges_first():
    rig, runs, judge = Rig(), [call(n) for n in range(6)], call(9, judge="neat")
    rig.run_all([*runs, judge], lambda _: DONE)
    assert [one for one, _ in rig.starts] == [judge, *runs]


def test_a_rate_limit_is_waited_out_with_growing_pauses_and_costs_no_attempt():
    rig = Rig()
    result = rig.run(call(0), lambda _: DONE if rig.clock.time >= 15 else turned_away(), attempts=1)
    assert (result, rig.times) == (DONE, [0, 2, 6, 14, 30])
    assert ([event.until for event in rig.seen(Paused)], len(rig.seen(Resumed))) == ([2, 6, 14, 30], 1)


@pytest.mark.parametrize("reset", [3600, 3 * 86400])
def test_a_reset_time_is_honoured_however_far_off(reset):
    rig = Rig()
    rig.run(call(0), lambda _: DONE if rig.clock.time else turned_away("usage_cap", retry_at=reset))
    assert (rig.times, rig.scheduler.stopped) == ([0, reset], False)


def test_after_a_pause_a_single_call_tries_and_then_all_go_on():
    rig, first, together, alone = Rig(slots=4), threading.Barrier(4), threading.Barrier(3), []

    def provider(one):
        if len(rig.starts) <= 4:
            first.wait(30)
            return turned_away(retry_at=100)
        if not rig.seen(Resumed):
            alone.append(len(rig.starts))
        else:
            together.wait(30)
        return DONE

    rig.run_all([call(n) for n in range(4)], provider)
    assert (alone, rig.times, len(rig.seen(Paused))) == ([5], [0] * 4 + [100] * 4, 1)


def test_an_outage_with_no_end_stops_the_launch_after_hours_of_few_tries():
    rig = Rig()
    rig.run(call(0), lambda _: turned_away("outage"))
    assert PATIENCE <= rig.clock.time <= PATIENCE + 2 * LONGEST_PAUSE
    assert len(rig.starts) < 50
    assert "6 hours" in rig.scheduler.reasons[0]


def test_a_run_that_is_turned_away_after_using_tokens_is_not_paid_for_without_end():
    rig = Rig()
    rig.run(call(0), lambda _: turned_away("outage", usage=Usage(input=9000)))
    assert (len(rig.starts), rig.scheduler.stopped) == (MOST_STRIKES, False)


def test_a_run_that_alone_is_turned_away_does_not_hold_up_the_others():
    rig, good = Rig(), [call(n) for n in range(8)]
    rig.run_all([call(0, "bad"), *good], lambda one: DONE if one in good else turned_away("outage"))
    assert [one for one, _ in rig.starts if one in good] == good
    assert rig.clock.time < PATIENCE + 2 * LONGEST_PAUSE


def test_a_bad_key_stops_the_launch_with_no_pause():
    rig = Rig()
    rig.scheduler.conditions = [FailureStreak(2, [])]
    for number in range(10):
        rig.run(call(number), lambda _: BAD_KEY, attempts=2)
    assert (rig.times, rig.seen(Paused)) == ([0] * 6, [])
    assert "401 bad key" in rig.scheduler.reasons[0]


def test_a_judge_that_always_fails_stops_the_launch_although_the_runs_work():
    rig = Rig()
    rig.scheduler.conditions = [FailureStreak(9, [])]
    for number in range(10):
        rig.run(call(number), lambda _: DONE)
        rig.run(call(number, judge="neat"), lambda _: BAD_KEY, attempts=1)
    assert (len(rig.starts), "The judge 'neat'" in rig.scheduler.reasons[0]) == (6, True)


@pytest.mark.parametrize(("fitting", "starts"), [((), 2), (("rule",), 6)])
def test_the_launch_stops_only_if_every_cell_overflows_before_any_work(fitting, starts):
    rig, overflow = Rig(), AttemptResult("limit", "prompt is too long", "overflow")
    rig.scheduler.conditions = [EveryCellOverflows(["base", "rule"], [])]
    for one in (call(number, cell) for number in range(3) for cell in ("base", "rule")):
        rig.run(one, lambda one: DONE if one.run.cell in fitting else overflow)
    assert (len(rig.starts), rig.scheduler.stopped) == (starts, not fitting)


def test_a_stop_ends_a_pause_at_once():
    events = []
    scheduler = Scheduler(1, Events(events.append))
    waiting = threading.Thread(target=scheduler.run, args=(call(0), lambda: turned_away(retry_at=2e10)))
    waiting.start()
    wait_for(lambda: any(isinstance(event, Paused) for event in events))
    scheduler.stop()
    waiting.join(10)
    assert not waiting.is_alive()
