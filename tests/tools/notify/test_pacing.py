import bisect

import numpy as np
import pytest

from farwatch.tools.notify.pacing import DAY_S, MOST_SINGLES, DailyBudget, Pacer
from farwatch.tools.notify.store import Owed
from support.messages import alert

START = 1_800_000_000


def notifications(arrivals_s, *, has_picture=True, age_s=0):
    """Each one's count of alerts, and how long the oldest of them waited."""
    pacer, waiting, sent = Pacer(), [], []
    coming = [
        Owed(number, alert(time=START + at - age_s), START + at, has_picture) for number, at in enumerate(arrivals_s)
    ]
    for now in (START + tenth / 10 for tenth in range(round(10 * (arrivals_s[-1] + 90)))):
        while coming and coming[0].received <= now:
            waiting.append(coming.pop(0))
        if choice := pacer.choose(waiting[: MOST_SINGLES + 1], waiting[-1].received if waiting else 0, now):
            batch = waiting if choice == "digest" else [choice]
            sent.append((len(batch), now - batch[0].received))
            waiting = [] if choice == "digest" else [owed for owed in waiting if owed is not choice]
            pacer.spend(now, has_sequel=False)
    assert sum(count for count, _ in sent) == len(arrivals_s)
    return sent


@pytest.mark.parametrize("arrivals_s", [range(6), range(0, 600, 20)])
def test_a_few_alerts_or_a_trickle_go_one_by_one_and_at_once(arrivals_s):
    assert set(notifications(arrivals_s)) == {(1, 0)}


def test_a_picture_is_waited_for_but_for_under_ten_seconds():
    ((_, waited_s),) = notifications([0], has_picture=False)
    assert 5 < waited_s < 10


def test_a_backlog_is_one_digest_though_it_arrives_slowly():
    assert [count for count, _ in notifications([step / 2 for step in range(30)], age_s=3600)] == [30]


@pytest.mark.parametrize("apart_s", [0.1, 1, 5])
def test_a_long_burst_is_told_within_a_minute_and_three_times_a_minute(apart_s):
    sent = notifications([step * apart_s for step in range(round(300 / apart_s))])
    assert len(sent) <= 6 + 3 * 5 + 1
    assert max(waited_s for _, waited_s in sent) < 45


def test_a_clip_is_waited_for_briefly_and_only_where_it_plays():
    owed = Owed(1, alert(time=START), START, has_picture=True)
    assert Pacer().choose([owed], START, START) == owed
    patient = Pacer(waits_for_clips=True)
    assert [patient.choose([owed], START, START + seconds) for seconds in (0, 3, 5)] == [None, None, owed]
    assert patient.choose([owed._replace(has_clip=True)], START, START)


def sent_under_a_cap(busy_queues, restart_every_s=None):
    """The times at which each queue sends over three days, if each always has something and the first goes first."""
    budget, sent = DailyBudget(250, []), {queue: [] for queue in busy_queues}
    for now in range(START, START + 3 * 86400, 60):
        if restart_every_s and now % restart_every_s == 0:
            last_day = [(queue, time) for queue, times in sent.items() for time in times if time >= now - DAY_S]
            budget = DailyBudget(250, sorted(last_day, key=lambda notification: notification[1]))
        for queue in sorted(busy_queues, key=lambda queue: sent[queue][-1:]):
            if budget.allowance(queue, now) >= 1:
                budget.spend(queue, now)
                sent[queue].append(now)
    return sent, budget, now


@pytest.mark.parametrize("restart_every_s", [None, 3600])
@pytest.mark.parametrize("queues", [["rest"], ["people"], ["people", "faults", "rest"]])
def test_a_daily_cap_is_kept_and_spread_and_no_queue_starves(queues, restart_every_s):
    sent, _, _ = sent_under_a_cap(queues, restart_every_s)
    times = sorted(time for times in sent.values() for time in times)
    busiest_day = max(bisect.bisect(times, time + DAY_S) - index for index, time in enumerate(times))
    assert 200 < busiest_day <= 250
    assert all(np.diff(times).max() <= 25 * 60 for times in sent.values())


def test_days_of_antelope_leave_room_for_people_and_faults():
    _, budget, now = sent_under_a_cap(["rest"])
    assert budget.allowance("rest", now) < 1
    assert min(budget.allowance("people", now), budget.allowance("faults", now)) >= 30
