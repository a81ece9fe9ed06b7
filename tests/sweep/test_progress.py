from types import SimpleNamespace

from support import identity

from inferbook.measure.session import Task
from inferbook.sweep import progress


def test_time_left_follows_the_pace_of_good_runs_only(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    steps = [SimpleNamespace(pending=True, tasks=[Task("w", 0, identity())])] * 10
    each_s, tracker = progress.estimate_s(steps[:1]), progress.Progress(steps)
    assert tracker.left == "about 40 min left"
    tracker.finish_task(steps[0], 0, typical=False)  # failed at once
    assert tracker.left == "about 36 min left"
    for _ in range(4):
        clock.now += 2 * each_s
        tracker.finish_task(steps[0], 0, typical=True)
    assert tracker.left == "about 38 min left"  # five more, at nearly twice the plan
