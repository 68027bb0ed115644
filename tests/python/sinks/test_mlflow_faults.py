"""A server that is down, slow, overloaded or forgetful: the loop goes on, and each point arrives
once."""

import contextlib
import email.utils
import itertools
import json
import math
import subprocess
import sys
import threading
import time
import warnings

import pytest

import steptally
from support.mlflow_proxy import Reply, has_points, refusal, wait_until

NAMES = ["loss", "acc", "lr"]


def value_at(step):
    return math.nan if step % 7 == 3 else step / 8


def train(run, steps):
    for step in steps:
        run.log_dict(dict.fromkeys(NAMES, value_at(step)))
        run.commit(step)


@contextlib.contextmanager
def sink_warnings():
    """Gives a list that is filled at the end, without the warnings of NaNs and of resuming."""
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    texts = [str(item.message) for item in caught if item.category is steptally.Warning]
    messages += [text for text in texts if text.startswith(("the sink", "MLflow"))]


@pytest.fixture
def open_run(mlflow_proxy, tmp_path):
    return lambda **options: steptally.Run(tmp_path / "run", sinks=["mlflow"], **options)


@pytest.fixture
def job(open_run):
    """Runs a whole job, and gives the sink's warnings."""

    def job(steps, **options):
        with sink_warnings() as messages, open_run(**options) as run:
            train(run, steps)
        return messages

    return job


@pytest.fixture
def assert_delivered(mlflow_server, mlflow_experiment, mlflow_proxy):
    def assert_delivered(steps):
        remote = mlflow_server.only_run(mlflow_experiment)
        expected = repr([(step, value_at(step)) for step in steps])
        assert all(repr(mlflow_server.history(remote, name)) == expected for name in NAMES)
        assert set(mlflow_proxy.points().values()) == {1}
        assert remote.info.status == "FINISHED"

    return assert_delivered


def test_a_server_that_is_down_at_the_start_gets_everything(
    open_run, mlflow_proxy, assert_delivered
):
    mlflow_proxy.stop()
    with sink_warnings() as messages, open_run() as run:
        train(run, range(300))
        time.sleep(2)
        mlflow_proxy.start()
    assert_delivered(range(300))
    assert len(messages) <= 1


def test_an_outage_of_many_tries_costs_one_warning(open_run, mlflow_proxy, assert_delivered):
    with sink_warnings() as messages, open_run() as run:
        train(run, range(10))
        wait_until(lambda: any(map(has_points, mlflow_proxy.requests)))
        cut = []
        mlflow_proxy.handle = cut.append
        for step in itertools.count(10):
            train(run, [step])
            time.sleep(0.02)
            if len(cut) > 12:  # Three rounds of four quick tries have failed.
                break
        mlflow_proxy.handle = mlflow_proxy.forward
    assert_delivered(range(step + 1))
    (message,) = messages
    assert mlflow_proxy.uri in message and "tried again" in message


def test_the_loop_and_flush_go_on_while_a_request_hangs(open_run, mlflow_proxy, assert_delivered):
    hanging, released = threading.Event(), threading.Event()

    def hang(request):
        hanging.set()
        released.wait()
        return mlflow_proxy.forward(request)

    mlflow_proxy.inject(hang, has_points)
    with sink_warnings() as messages, open_run() as run:
        train(run, range(5))
        assert hanging.wait(120)
        train(run, range(5, 300))
        run.flush()
        assert not mlflow_proxy.points()
        released.set()
    assert_delivered(range(300))
    assert not messages


def test_a_request_that_times_out_is_tried_again(job, mlflow_proxy, assert_delivered, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3")
    done = threading.Event()
    mlflow_proxy.inject(lambda request: done.wait() and None, has_points)
    job(range(5))
    done.set()
    assert_delivered(range(5))


@pytest.mark.parametrize("status", [429, 503])
def test_a_server_that_refuses_every_other_request(job, mlflow_proxy, assert_delivered, status):
    turns = itertools.cycle([True, False])
    mlflow_proxy.inject(Reply(status), lambda request: next(turns), math.inf)
    job(range(300), config={"lr": 1})
    assert_delivered(range(300))


@pytest.mark.parametrize(
    "reply",
    [
        Reply(502, b"<html>Bad gateway</html>"),
        Reply(404, b"<html>No such service</html>"),
        Reply(200, b"<html>Back soon</html>"),
        refusal(500, "INTERNAL_ERROR"),
    ],
    ids=lambda reply: reply.status,
)
def test_a_passing_failure_loses_nothing(job, mlflow_proxy, assert_delivered, reply):
    mlflow_proxy.inject(reply, has_points, 2)
    job(range(5))
    assert_delivered(range(5))


@pytest.mark.parametrize(("form", "seconds"), [("seconds", 1), ("date", 2), ("seconds", 6)])
def test_retry_after_is_waited_for(job, mlflow_proxy, assert_delivered, form, seconds):
    def busy(request):
        date = email.utils.formatdate(math.ceil(time.time()) + seconds, usegmt=True)
        return Reply(429, headers={"retry-after": seconds if form == "seconds" else date})

    mlflow_proxy.inject(busy, has_points)
    job(range(5))
    assert_delivered(range(5))
    refused = next(filter(has_points, mlflow_proxy.requests))
    following = mlflow_proxy.requests[mlflow_proxy.requests.index(refused) + 1]
    assert following.time - refused.time >= seconds - 0.01


@pytest.mark.parametrize("reply", [None, Reply(503), Reply(504)], ids=["cut", "503", "504"])
def test_a_batch_whose_reply_is_lost_is_not_sent_again(job, mlflow_proxy, assert_delivered, reply):
    def store_and_fail(request):
        mlflow_proxy.forward(request)
        return reply

    mlflow_proxy.inject(store_and_fail, has_points, math.inf)
    job(range(300))
    assert_delivered(range(300))
    assert not mlflow_proxy.calls("metrics/get-history")


def test_a_batch_that_was_stored_in_part_is_completed(job, mlflow_proxy, assert_delivered):
    def store_part(request):
        part = {"run_id": request.json["run_id"], "metrics": request.metrics[:-6]}
        request.body = json.dumps(part).encode()
        mlflow_proxy.forward(request)
        return refusal(500, "INTERNAL_ERROR")

    job([100])
    mlflow_proxy.inject(store_part, lambda request: len(request.metrics) > 6)
    job(range(20))
    assert_delivered([100, *range(20)])


def test_a_gateway_with_a_small_size_limit_gets_smaller_batches(
    job, mlflow_proxy, assert_delivered
):
    mlflow_proxy.inject(Reply(413), lambda request: len(request.body) > 10_000, math.inf)
    assert not job(range(100))
    assert_delivered(range(100))


@pytest.mark.parametrize("endpoint", ["runs/create", "experiments/create"])
def test_a_lost_reply_to_a_creation_makes_no_second_one(
    job, mlflow_proxy, assert_delivered, endpoint
):
    mlflow_proxy.inject(mlflow_proxy.lose_reply, lambda request: request.endpoint == endpoint)
    job(range(3))
    assert_delivered(range(3))


def test_the_loser_of_a_race_joins_the_winners_experiment(
    job, mlflow_proxy, mlflow_server, mlflow_experiment, assert_delivered
):
    def overtake(request):
        mlflow_server.client.create_experiment(mlflow_experiment)
        return mlflow_proxy.forward(request)

    mlflow_proxy.inject(overtake, lambda request: request.endpoint == "experiments/create")
    assert not job(range(3))
    assert_delivered(range(3))


@pytest.mark.parametrize("fault", ["down", "hanging", "failing"])
def test_close_gives_up_on_a_server_and_the_next_opening_delivers(
    job, mlflow_proxy, assert_delivered, monkeypatch, fault
):
    job(range(5))
    done = threading.Event()
    if fault == "down":
        mlflow_proxy.stop()
    elif fault == "hanging":
        mlflow_proxy.handle = lambda request: done.wait() and None
    else:
        mlflow_proxy.inject(refusal(500, "INTERNAL_ERROR"), has_points, math.inf)
    with monkeypatch.context() as patch:
        patch.setenv("_STEPTALLY_WAIT_SCALE", "0.05")
        assert "steptally sync" in job(range(5, 50))[-1]
    done.set()
    mlflow_proxy.stop()
    mlflow_proxy.handle = mlflow_proxy.forward
    mlflow_proxy.start()
    assert not job([])
    assert_delivered(range(50))


@pytest.mark.parametrize("endpoint", ["runs/create", "runs/log-batch"])
def test_a_job_killed_before_it_hears_the_reply(
    job, mlflow_proxy, assert_delivered, tmp_path, endpoint
):
    code = """if True:
        import sys, time, steptally
        run = steptally.Run(sys.argv[1], sinks=["mlflow"])
        for step in range(300):
            value = float("nan") if step % 7 == 3 else step / 8
            run.log_dict(dict.fromkeys(sys.argv[2:], value))
            run.commit()
        print(flush=True)
        time.sleep(300)
    """

    def store_and_kill(request):
        process.stdout.readline()
        mlflow_proxy.forward(request)
        process.kill()
        process.wait()

    mlflow_proxy.inject(store_and_kill, lambda request: request.endpoint == endpoint)
    command = [sys.executable, "-W", "ignore", "-c", code, tmp_path / "run", *NAMES]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.wait() == -9
    assert not job(range(300, 305))
    assert_delivered(range(305))


def test_a_refused_param_costs_one_warning_and_no_point(job, mlflow_proxy, assert_delivered):
    too_long = refusal(400, "INVALID_PARAMETER_VALUE", "over 250 characters")
    mlflow_proxy.inject(too_long, lambda request: "params" in request.json, math.inf)
    (message,) = job(range(3), config={"text": "x" * 300})
    assert "config" in message and "over 250 characters" in message
    assert_delivered(range(3))


def test_a_deleted_run_is_one_warning_until_it_is_restored(
    job, mlflow_server, mlflow_experiment, assert_delivered
):
    job(range(3))
    run_id = mlflow_server.only_run(mlflow_experiment).info.run_id
    mlflow_server.client.delete_run(run_id)
    (message,) = job(range(3, 6))
    assert f"{run_id} is deleted" in message
    mlflow_server.client.restore_run(run_id)
    assert not job([])
    assert_delivered(range(6))


def test_a_deleted_experiment_is_one_warning(job, mlflow_server, mlflow_experiment):
    mlflow_server.client.delete_experiment(
        mlflow_server.client.create_experiment(mlflow_experiment)
    )
    (message,) = job(range(3))
    assert f'"{mlflow_experiment}" is deleted' in message


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("MLFLOW_RUN_ID", "0" * 32, "not found"),
        ("MLFLOW_EXPERIMENT_ID", "987654", "987654"),
        ("MLFLOW_EXPERIMENT_ID", "0", "name different experiments"),
        ("MLFLOW_WORKSPACE", "team", "workspaces"),
    ],
)
def test_a_setting_that_the_server_refuses_is_one_warning_and_one_request(
    job, mlflow_proxy, monkeypatch, name, value, said
):
    monkeypatch.setenv(name, value)
    (message,) = job(range(3))
    assert said in message
    assert len(mlflow_proxy.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"<html>Sign in</html>"),
        Reply(200, b'{"experiment": [3]}'),
        Reply(200, b"[" * 100_000),
        Reply(404, b"<html>Not found</html>"),
        None,
    ],
    ids=["page", "other JSON", "deep JSON", "404", "over 64 MiB"],
)
def test_a_server_that_is_not_mlflow_is_one_warning(job, mlflow_proxy, reply):
    mlflow_proxy.handle = lambda request: reply or Reply(200, b"{}" + b" " * 2**26)
    (message,) = job(range(3))
    assert "check" in message and "URI is an MLflow server's" in message
    assert len(mlflow_proxy.requests) == 1
