"""What a healthy MLflow server ends up holding."""

import math
import os
import re
import subprocess
import sys

import pytest

import steptally
from support import program
from support.mlflow_proxy import Reply, has_points, refusal, wait_until


@pytest.fixture
def stored(mlflow_server, mlflow_experiment):
    return lambda: mlflow_server.only_run(mlflow_experiment)


@pytest.fixture
def open_run(mlflow_proxy, tmp_path):
    return lambda name="run", **options: steptally.Run(tmp_path / name, sinks=["mlflow"], **options)


def log_row(open_run, values, name="run"):
    with open_run(name) as run:
        for key, value in values.items():
            run.log(key, value)
        run.commit()


def test_a_run_arrives_with_its_values_steps_times_and_epochs(open_run, stored, mlflow_server):
    values = [0.1, 1 / 3, 5e-324, -sys.float_info.max, 2.0**53]
    with open_run("digits") as run:
        for index, value in enumerate(values):
            run.log("train/loss", value)
            run.log("wall_time", 1_700_000_000.25 + index)
            run.end_epoch(step=10 * index - 10)

    remote = stored()
    points = mlflow_server.client.get_metric_history(remote.info.run_id, "train/loss")
    assert [(point.step, point.value, point.timestamp) for point in points] == [
        (10 * index - 10, value, 1_700_000_000_250 + 1000 * index)
        for index, value in enumerate(values)
    ]
    assert [epoch for _, epoch in mlflow_server.history(remote, "epoch")] == [0, 1, 2, 3, 4]
    assert (remote.info.run_name, remote.info.status) == ("digits", "FINISHED")
    assert 0 < remote.info.start_time <= remote.info.end_time


def test_a_late_result_arrives_at_its_step_and_costs_no_later_point(
    open_run, stored, mlflow_server
):
    with open_run() as run:
        for step in range(5):
            run.log("loss", step)
            run.commit()
            if step == 3:
                run.log("val", 0.5)
                run.commit(1, advance=False)
    assert mlflow_server.history(stored(), "loss") == [(step, step) for step in range(5)]
    assert mlflow_server.history(stored(), "val") == [(1, 0.5)]


def test_a_step_logged_as_a_float_metric_is_an_integer_step(open_run, stored, mlflow_server):
    steps = [12, 2**24 + 1, 2**53]
    with open_run() as run:
        for step in steps:
            run.log_dict({"step": float(step), "loss": 0.5})
            run.commit()
        run.log("loss", 0.5)
        run.commit(2**63 - 2)
    assert mlflow_server.history(stored(), "loss") == [(s, 0.5) for s in [*steps, 2**63 - 2]]


def test_a_nonfinite_value_spoils_nothing_in_its_batch(open_run, stored, mlflow_server):
    with pytest.warns(steptally.Warning, match="loss"), open_run() as run:
        for value in [1.0, math.nan, math.inf, -math.inf, 2.0]:
            run.log("loss", value)
            run.commit()
    greatest = sys.float_info.max  # What a SQL store makes of an infinity.
    expected = list(enumerate([1.0, math.nan, greatest, -greatest, 2.0]))
    assert repr(mlflow_server.history(stored(), "loss")) == repr(expected)


def test_rows_of_one_step_and_instant_stay_apart_and_in_order(open_run, stored, mlflow_server):
    points = [(5, 2.0), (5, 2.0), (5, 1.0), (6, 1.0), (3, 1.0), (5, 2.0)]
    with open_run() as run:
        for step, value in points:
            run.log_dict({"loss": value, "wall_time": 1e9})
            run.commit(step)
    assert mlflow_server.history(stored(), "loss") == points


def test_wide_rows_and_large_configs_keep_to_the_limits(open_run, stored, mlflow_proxy):
    metrics = {f"{'損失' * 40}/{'損失' * 40}/{'損失' * 40}{i}": float(i) for i in range(1100)}
    config = {f"p{i}": "\x01" * 7000 if i < 30 else i for i in range(230)}
    with open_run(config=config) as run:
        run.log_dict(metrics)
    assert stored().data.metrics == {**metrics, "epoch": 0}
    assert stored().data.params == {key: str(value)[:6000] for key, value in config.items()}
    assert max(len(request.body) for request in mlflow_proxy.requests) <= 1_000_000


def test_the_config_becomes_params_and_its_changes_tags(open_run, stored):
    config = {"lr": 3e-4, "net": {"depth": 4, "bias": True}, "net/depth": "flat", "seed": None}
    open_run(config={**config, "top@k": [5], "note": ""}).close()
    params = stored().data.params
    respelled = {re.sub("-[0-9a-f]{8}$", "-HASH", key): value for key, value in params.items()}
    assert respelled == {
        "lr": "0.0003",
        "net/depth": "4",
        "net/bias": "True",
        "net/depth-HASH": "flat",
        "seed": "None",
        "top_k-HASH": "[5]",
        "note": "",
    }

    def changes():
        return {key: value for key, value in stored().data.tags.items() if key.startswith("config")}

    with open_run(config={"lr": 0.5}) as run:
        run.update_config({"added": 1})
    assert changes() == {"config.lr": "0.5"}
    open_run(config=config).close()
    assert changes() == {"config.lr": "0.0003"}
    assert stored().data.params == {**params, "added": "1"}


REFUSED_NAMES = [
    *["recall@5", "recall#5", "=SUM(A1)", 'a"b\nc', "a\rb", "😀", "😁", "a = b"],
    *["/a", "b/", "c//d", "./e", "f/../g", "..h", "."],
    *["x" * 300, "x" * 301, "y/" * 2000, "語" * 100],
]
LEGAL_NAMES = [
    "recall_5",
    "loss",
    "loss/aux",
    "a b:c-d.e",
    ".hidden",
    "perte/été",
    "損失",
    "z" * 250,
]


def takes_colons():
    """By the rule of the installed MLflow, which the server runs too."""
    from mlflow.exceptions import MlflowException
    from mlflow.utils.validation import _validate_metric_name

    try:
        _validate_metric_name("a:b")
    except MlflowException:
        return False
    return True


def test_refused_names_get_distinct_keys_and_legal_ones_stay(open_run, stored):
    values = {name: float(i) for i, name in enumerate(REFUSED_NAMES + LEGAL_NAMES, 1)}
    log_row(open_run, values)
    remote = stored()
    renamings = [text for tag, text in remote.data.tags.items() if "steptally.metrics." in tag]
    keys = {name: key for key, name in (text.split(" = ", 1) for text in renamings)}
    with_colon = [name for name in LEGAL_NAMES if ":" in name]
    assert sorted(keys) == sorted(REFUSED_NAMES + ([] if takes_colons() else with_colon))
    expected = {keys.get(name, name): value for name, value in values.items()}
    assert remote.data.metrics == {**expected, "epoch": 0}
    assert len(expected) == len(values)
    # Existing runs depend on this very spelling.
    assert keys["recall@5"] == "recall_5-" + fnv_suffix(b"recall@5")


def fnv_suffix(name):
    digest = 0xCBF29CE484222325
    for byte in name:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return f"{(digest ^ digest >> 32) * 0x9E3779B97F4A7C15 % 2**64:016x}"[:8]


def has_a_key_with_a_colon(request):
    lists = (request.json.get(name, []) for name in ["metrics", "params", "tags"])
    return any(":" in item["key"] for items in lists for item in items)


def has_a_key_with_a_colon_and_no_points(request):
    return has_a_key_with_a_colon(request) and not request.metrics


@pytest.mark.parametrize("server", ["as installed", "old"])
def test_a_colon_is_respelled_only_for_a_server_that_refuses_it(
    open_run, stored, mlflow_server, mlflow_proxy, server
):
    if server == "old":
        mlflow_proxy.inject(refusal(400, "INVALID_PARAMETER_VALUE"), has_a_key_with_a_colon, 99)
    for value in 1.0, 2.0:
        with open_run(config={"a:b": value}) as run:
            run.log_dict({"ap:50": value, "ap@50:95": value})
    keys = ["a:b", "ap:50", "ap_50:95-" + fnv_suffix(b"ap@50:95")]
    if server == "old" or not takes_colons():
        keys = [f"{re.sub('[:@]', '_', name)}-{fnv_suffix(name.encode())}" for name in keys[:2]]
        keys.append("ap_50_95-" + fnv_suffix(b"ap@50:95"))
    remote = stored()
    assert (remote.data.params, remote.data.tags["config." + keys[0]]) == ({keys[0]: "1.0"}, "2.0")
    for key in keys[1:]:
        assert mlflow_server.history(remote, key) == [(0, 1.0), (1, 2.0)]


def test_a_key_with_a_colon_that_was_recorded_but_refused_is_chosen_anew(
    open_run, stored, mlflow_proxy
):
    mlflow_proxy.inject(refusal(400, "INVALID_PARAMETER_VALUE"), has_a_key_with_a_colon, 99)
    mlflow_proxy.inject(Reply(200), has_a_key_with_a_colon_and_no_points)
    with pytest.warns(steptally.Warning, match="has stopped"):
        log_row(open_run, {"ap@50:95": 1.0})
    open_run().close()
    assert stored().data.metrics == {"ap_50_95-" + fnv_suffix(b"ap@50:95"): 1.0, "epoch": 0}


def test_every_character_gives_a_key_that_mlflow_accepts(open_run, mlflow_proxy):
    from mlflow.utils.validation import _validate_metric_name

    characters = "".join(chr(c) for c in [*range(1, 0xD800), *range(0xE000, 0x10100)])
    names = [characters[at : at + 60] for at in range(0, len(characters), 60)]
    mlflow_proxy.inject(Reply(200), lambda request: request.endpoint == "runs/log-batch", math.inf)
    mlflow_proxy.inject(mlflow_proxy.forward, has_a_key_with_a_colon_and_no_points)
    log_row(open_run, dict.fromkeys(names, 1.0))
    keys = {metric["key"] for request in mlflow_proxy.requests for metric in request.metrics}
    assert len(keys - {"epoch"}) == len(names)
    for key in keys:
        _validate_metric_name(key)


@pytest.mark.parametrize("order", [1, -1])
def test_a_name_that_is_anothers_key_never_merges_with_it(open_run, stored, mlflow_server, order):
    first, second = ["recall@5", "recall_5-" + fnv_suffix(b"recall@5")][::order]
    log_row(open_run, {first: 1.0})
    log_row(open_run, {second: 2.0, first: 1.0})
    log_row(open_run, {second: 2.0})
    remote = stored()
    series = [mlflow_server.history(remote, key) for key in remote.data.metrics if key != "epoch"]
    assert sorted(series) == [[(0, 1.0), (1, 1.0)], [(1, 2.0), (2, 2.0)]]


def test_a_resumed_run_continues_its_mlflow_run(open_run, stored, mlflow_server, monkeypatch):
    log_row(open_run, {"loss": 1.0})
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "changed since")
    with open_run() as run:
        run.log("loss", 2.0)
        run.commit()
        wait_until(lambda: stored().info.status == "RUNNING")
    assert mlflow_server.history(stored(), "loss") == [(0, 1.0), (1, 2.0)]
    assert stored().info.status == "FINISHED"


def test_a_server_at_a_new_address_gets_only_what_it_lacks(
    open_run, stored, mlflow_server, mlflow_proxy, tmp_path
):
    with steptally.Run(tmp_path / "run", sinks=[f"mlflow:{mlflow_server.uri}/"]) as run:
        run.log("loss", 1.0)
    log_row(open_run, {"loss": 2.0})
    assert mlflow_server.history(stored(), "loss") == [(0, 1.0), (1, 2.0)]
    assert {step for *_, step in mlflow_proxy.points()} == {1}


def test_rows_after_a_rewind_join_those_already_sent(open_run, stored, mlflow_server):
    log_row(open_run, {"loss": 1.0})
    log_row(open_run, {"loss": 2.0})
    with open_run() as run:
        run.rewind(0)
        run.log("loss", 1.0)
    assert mlflow_server.history(stored(), "loss") == [(0, 1.0), (1, 2.0), (0, 1.0)]


def test_an_exception_marks_the_run_failed(open_run, stored):
    with pytest.raises(ZeroDivisionError), open_run() as run:
        run.log("loss", 1.0)
        raise ZeroDivisionError
    assert (stored().info.status, stored().data.metrics["loss"]) == ("FAILED", 1.0)


def test_a_job_that_never_closes_delivers_and_needs_no_mlflow_package(
    mlflow_proxy, stored, tmp_path
):
    job = """if True:
        import sys
        sys.modules["mlflow"] = None
        import steptally
        loaded = lambda name: name in open("/proc/self/maps").read()
        assert not loaded("libcurl") and not loaded("libjansson")
        run = steptally.Run(sys.argv[1], sinks=["mlflow"])
        assert loaded("libcurl")
        run.log("loss", 1.0)
    """
    subprocess.run([sys.executable, "-c", job, tmp_path / "run"], check=True)
    assert (stored().info.status, stored().data.metrics["loss"]) == ("FINISHED", 1.0)


def test_the_program_delivers_a_run_that_had_no_network(
    mlflow_proxy, stored, mlflow_server, tmp_path
):
    def log_offline(value):
        with steptally.Run(tmp_path / "run") as run:
            run.log("loss", value)

    log_offline(1.0)
    program.call("sync", tmp_path / "run", "--to", "mlflow", env=os.environ)
    log_offline(2.0)
    program.call("sync", tmp_path / "run", env=os.environ)
    assert mlflow_server.history(stored(), "loss") == [(0, 1.0), (1, 2.0)]
    assert stored().info.status == "FINISHED"


def test_points_arrive_while_the_run_is_open(open_run, mlflow_proxy):
    with open_run() as run:
        run.log("loss", 1.0)
        run.commit()
        wait_until(lambda: any(map(has_points, mlflow_proxy.requests)))


def test_several_runs_can_fill_the_run_of_mlflow_run_id(
    open_run, stored, mlflow_server, mlflow_experiment, monkeypatch
):
    given = mlflow_server.client.create_run(
        mlflow_server.client.create_experiment(mlflow_experiment)
    )
    monkeypatch.setenv("MLFLOW_RUN_ID", given.info.run_id)
    log_row(open_run, {"loss": 1.0, "wall_time": 2e9}, "train")
    log_row(open_run, {"score": 2.0, "wall_time": 1e9}, "evaluate")
    assert stored().data.metrics == {"loss": 1.0, "score": 2.0, "epoch": 0}


def test_the_experiment_may_be_an_id_or_unset(open_run, mlflow_server, monkeypatch):
    name = os.environ["MLFLOW_EXPERIMENT_NAME"]
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    open_run("in the default").close()
    assert "in the default" in [run.info.run_name for run in mlflow_server.runs("Default")]
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", mlflow_server.client.create_experiment(name))
    open_run("by id").close()
    assert mlflow_server.only_run(name).info.run_name == "by id"
