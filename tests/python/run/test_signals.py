"""A signal handler may run anywhere: what it logs is kept, and what it raises comes out."""

import functools
import math
import signal
import sys
import time
import warnings

import numpy as np
import pytest
import torch

import steptally
from support.device import on_device
from support.ranks import run_on_ranks
from support.signals import Preempted, at_boundaries, installed, preempt, preempt_everywhere, send


def double(x):
    return abs(2 * x)


class Odd:
    shape = ()

    def __index__(self):
        return 3

    def __str__(self):
        return "odd"


def train(run):
    run.derive("double", double, "loss")
    for step in run.progress(range(2)):
        run.log("loss", on_device(step + 1.0))
        run.log_dict({"odd": Odd(), "strided": torch.ones(2, 2).to_sparse().sum()})
        run.log_samples("v", torch.ones(3, 2).T, weights=np.ones((3, 2)).T, ids=on_device(range(6)))
        run.commit()
    run.load_state_dict(run.state_dict())
    run.end_epoch()


def test_a_handlers_exception_comes_out_wherever_it_is_raised():
    def job():
        with steptally.Run(config={"odd": Odd(), "lr": torch.tensor(0.5)}) as run:
            train(run)

    job()  # Imports.
    reached = preempt_everywhere(lambda: job, [double, Odd.__index__, Odd.__str__])
    assert {"double", "fetch", "__index__", "__str__", "_simple", "show", "vector"} <= reached


def test_a_handler_may_log_wherever_it_runs(tmp_path):
    sent = []
    with steptally.Run(tmp_path) as run:
        handler = installed(lambda *_: run.log("signals", 1, reduce="total"))
        with handler, at_boundaries(lambda place: (sent.append(place), send()), [double]):
            run.derive("double", double, "loss")
            for step in range(3):
                run.log("loss", on_device(step + 1.0))
                run.commit()
    history = steptally.read(tmp_path)
    assert history["double"].values == [2.0, 4.0, 6.0]
    assert history["signals"].values[-1] == len(sent)


def test_a_handler_may_define_many_names_inside_a_derive_function(tmp_path):
    names = {f"new/{number}": number for number in range(1000)}
    with steptally.Run(tmp_path) as run, installed(lambda *_: run.log_dict(names, reduce="sum")):
        run.derive("double", lambda x: send() or 2 * x, "loss")
        run.log("loss", 1.5)
        run.commit()
        assert run.logged_metrics == {"loss": 1.5, "double": 3.0}
    assert run.logged_metrics == {"loss": 1.5, "double": 3.0, **names}


def resets_itself(number, frame):
    signal.signal(number, signal.SIG_IGN)
    raise Preempted


def deletes_its_arguments(number, frame):
    del number, frame
    raise Preempted


class Requeuer:
    def __call__(self, *arguments):
        raise Preempted

    def method(self, number, frame):
        del number, frame
        raise Preempted


@pytest.mark.parametrize(
    "handler",
    [
        preempt,
        resets_itself,
        deletes_its_arguments,
        Requeuer(),
        Requeuer().method,
        functools.partial(lambda reason, number, frame: preempt(0, None), "time is up"),
        torch.no_grad()(deletes_its_arguments),
    ],
)
def test_a_derived_value_is_right_though_a_handler_of_any_form_raised_in_it(handler):
    signals = [send]

    def derive(x):
        while signals:
            signals.pop()()
        return 2 * x

    with steptally.Run() as run, installed(handler):
        run.derive("double", derive, "loss")
        run.log("loss", 1.5)
        with pytest.raises(Preempted):
            run.commit()
        assert (run.step, run.logged_metrics) == (1, {"loss": 1.5, "double": 3.0})


def test_a_derive_function_is_not_taken_for_a_handler_that_has_the_same_decorator():
    with steptally.Run() as run, installed(torch.no_grad()(preempt)):
        run.derive("bad", torch.no_grad()(lambda x: 1 / 0), "loss")
        run.log("loss", 1.5)
        with pytest.warns(steptally.Warning, match="ZeroDivisionError"):
            run.commit()


def test_a_handlers_exception_comes_out_of_the_wording_of_another():
    class Slow(Exception):
        def __str__(self):
            send()

    def fail(x):
        raise Slow

    with warnings.catch_warnings(), steptally.Run() as run, installed(preempt):
        warnings.simplefilter("ignore")
        run.derive("bad", fail, "loss")
        run.log("loss", 1.5)
        with pytest.raises(Preempted):
            run.commit()
            double(1)


def test_a_handlers_exception_in_a_warning_outranks_the_calls_own_and_loses_no_warning(capsys):
    with warnings.catch_warnings(), steptally.Run() as run, installed(preempt):
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: send()
        run.log("fatal", math.nan, nonfinite="raise")
        with pytest.raises(Preempted) as caught:
            run.commit()
    assert isinstance(caught.value.__context__, steptally.NonFiniteError)
    assert '"fatal" was NaN' in capsys.readouterr().err


def test_a_handlers_exception_comes_out_of_the_wait_for_another_rank(tmp_path):
    def work(rank):
        with steptally.Run(timeout=60) as run:
            while rank == 1 and not (tmp_path / "preempted").exists():
                time.sleep(0.01)
            signal.signal(signal.SIGALRM, preempt)
            signal.setitimer(signal.ITIMER_REAL, 0.1 * (rank == 0))
            try:
                run.commit() if rank == 0 else sys.exit()
            finally:
                (tmp_path / "preempted").touch()

    def ending(rank):
        with pytest.raises((Preempted, SystemExit)) as caught:
            work(rank)
        return caught.typename

    assert run_on_ranks(2, ending) == ["Preempted", "SystemExit"]
