"""Mistakes that would lose rows or spoil a curve in silence get one warning."""

import warnings

import pytest

import steptally
from support.program import call_json
from support.thread_ranks import run_on_threads


def told(job):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", steptally.Warning)
        job()
    return [str(each.message) for each in caught]


def log_steps(count, commits_every=None, repeats=1, **options):
    with steptally.Run() as run:
        for step in range(count):
            for _ in range(repeats):
                run.log_dict({"loss": 1.0, "step": step}, **options)
            if commits_every and (step + 1) % commits_every == 0:
                run.commit()


@pytest.mark.parametrize(("count", "commits_every"), [(10, None), (5000, None), (6000, 2000)])
def test_a_forgotten_commit_is_told_once(count, commits_every):
    [message] = told(lambda: log_steps(count, commits_every))
    assert f'{min(count, 1001)} values of "step"' in message
    assert '"loss"' in message and "commit()" in message


def test_a_forgotten_commit_is_told_long_before_the_end():
    with steptally.Run() as run, pytest.warns(steptally.Warning, match="no commit"):
        for step in range(2000):
            run.log("loss", 1.0)
            run.log("step", step)


@pytest.mark.parametrize(
    "options",
    [
        {"count": 2500, "commits_every": 1000},
        {"count": 3, "repeats": 2000},
        {"count": 2000, "on_step": False, "on_epoch": True},
    ],
)
def test_long_windows_that_are_meant_are_not_told(options):
    assert told(lambda: log_steps(**options)) == []


def log_tokens(is_logged, reduce="rate", **options):
    with steptally.Run(**options) as run:
        for step in range(40):
            run.log("loss", 1.0)
            if is_logged(step):
                run.log("tokens", 1000, reduce=reduce)
            run.commit()
            if step % 7 == 6:
                run.end_epoch()


@pytest.mark.parametrize("reduce", ["rate", ("total", "rate")])
@pytest.mark.parametrize("phase", [0, 9])
def test_a_rate_at_only_some_commits_is_told_once(reduce, phase):
    [message] = told(lambda: log_tokens(lambda step: step % 10 == phase, reduce))
    assert message.startswith('"tokens') and "every step" in message


@pytest.mark.parametrize(
    ("is_logged", "sync_every"),
    [
        (lambda step: step > 20, 1),  # After a warm-up.
        (lambda step: step % 5 != 4, 1),  # But for an evaluation's commits.
        (lambda step: step % 7 == 0, 7),  # Once in each window.
    ],
)
def test_a_rate_that_covers_its_windows_is_not_told(is_logged, sync_every):
    assert told(lambda: log_tokens(is_logged, sync_every=sync_every)) == []


def test_a_rate_that_the_ranks_log_in_turn_is_not_told():
    def job(rank):
        log_tokens(lambda step: step % 2 == rank)

    assert told(lambda: run_on_threads(2, job)) == []


def exit_after(folder, count, states):
    def job(rank):
        with pytest.raises(SystemExit), steptally.Run(folder, sync_every=50) as run:
            if states:
                run.load_state_dict(states[0])
            while run.step < count:
                run.log("loss", 1.0)
                run.commit()
                if run.step == 100 and rank == 0:
                    states.append(run.state_dict())
            raise SystemExit

    return [text for text in told(lambda: run_on_threads(2, job)) if "exchanged" in text]


def test_commits_that_were_never_exchanged_are_told_until_they_are_made_again(tmp_path):
    states = []
    message, other_ranks = exit_after(tmp_path, 149, states)
    assert message == other_ranks
    assert "49 commits" in message and "step 100" in message and "flush()" in message
    [problem] = call_json("check", tmp_path, status=1)["problems"]
    assert (problem["kind"], problem["step"]) == ("missing", 100)

    assert exit_after(tmp_path, 150, states) == []
    assert list(steptally.read(tmp_path)["loss"].steps) == list(range(150))
    call_json("check", tmp_path)
