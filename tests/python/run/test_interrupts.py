"""Ctrl-C ends the waits that could otherwise take minutes."""

import fcntl
import os
import signal
import struct
import threading
import time

import pytest

import steptally


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_ctrl_c_ends_the_wait_for_a_sink_that_is_slow_but_moving(tmp_path):
    class Slow:
        rows = 0

        def log_metrics(self, metrics, step):
            self.rows += 1
            if self.rows == 1:
                closing.wait()
                press_ctrl_c()
            time.sleep(0.1)

    sink, closing = Slow(), threading.Event()
    run = steptally.Run(tmp_path, sinks=[sink])
    for _ in range(2000):
        run.log("a", 1.0)
        run.commit()
    threading.Timer(0.3, closing.set).start()
    with pytest.raises(KeyboardInterrupt):
        run.close()
    assert sink.rows < 2000
    assert len(steptally.read(tmp_path)["a"].steps) == 2000


def test_the_wait_for_another_hosts_lock_is_announced_and_ctrl_c_ends_it(tmp_path):
    steptally.Run(tmp_path).close()
    with open(tmp_path / "run.tally", "r+b") as log:
        other_hosts_range = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 2**62 - 7, 209, 0)
        fcntl.fcntl(log, fcntl.F_OFD_SETLK, other_hosts_range)
        with pytest.raises(steptally.Warning, match="locked from another host; waiting"):
            steptally.Run(tmp_path)
        threading.Timer(0.2, press_ctrl_c).start()
        with pytest.raises(KeyboardInterrupt):
            steptally.Run(tmp_path)
