"""What is particular to MPI: communicators, and the C library's transport.

The C transport is put under Python's runs through ctypes, so that it meets the same cases.
"""

import ctypes
import math
import time
from types import SimpleNamespace

import pytest

import steptally
from steptally import distributed
from support.cases import check_cases
from support.engines import start_ranks
from support.paths import NATIVE
from support.ranks import on_path

INVALID, SYNC = 1, 6


def connect_in_c(communicator, timeout, as_first_released=False):
    """The transport's functions, as a channel's methods."""
    from ctypes import CFUNCTYPE, byref, c_bool, c_char_p, c_double, c_int, c_size_t, c_void_p

    def function(*arguments):
        return CFUNCTYPE(c_int, c_void_p, *arguments, c_void_p)

    class Transport(ctypes.Structure):
        _fields_ = (
            *(("size", c_size_t), ("name", c_char_p), ("rank", c_int), ("world_size", c_int)),
            ("self", c_void_p),
            ("all_gather", function(c_char_p, c_size_t, c_void_p)),
            ("release", CFUNCTYPE(None, c_void_p)),
            ("start_all_gather", function(c_char_p, c_size_t)),
            ("start_swap", function(c_int, c_char_p, c_size_t)),
            ("is_done", function(c_void_p)),
            ("finish", function(c_double, c_void_p)),
        )

    transport, error = Transport(), ctypes.create_string_buffer(1024)
    started = []

    def check(status):
        if status:
            kind = {INVALID: ValueError, SYNC: steptally.SyncError}[status]
            raise kind(error.raw[4:].partition(b"\0")[0].decode())

    def all_gather(block):
        blocks = ctypes.create_string_buffer(len(block) * transport.world_size)
        check(transport.all_gather(transport.self, block, len(block), blocks, error))
        return blocks.raw

    def start(block, peer):
        started.append(len(block) * (transport.world_size if peer is None else 1))
        if peer is None:
            check(transport.start_all_gather(transport.self, block, len(block), error))
        else:
            check(transport.start_swap(transport.self, peer, block, len(block), error))

    def is_done():
        check(transport.is_done(transport.self, byref(done := c_bool()), error))
        return done.value

    def finish(waited):
        received = ctypes.create_string_buffer(started.pop())
        check(transport.finish(transport.self, waited, received, error))
        return received.raw

    def release():
        transport.release(transport.self)

    library = ctypes.CDLL(str(NATIVE / "src" / "mpi" / "libsteptally_mpi.so"))
    arguments = c_void_p(communicator.handle), c_double(timeout), byref(transport)
    if as_first_released:
        check(library.tally_mpi_connect(*arguments, error))
        assert transport.size == Transport.start_all_gather.offset
        assert not any(bytes(transport)[transport.size :])
    else:
        size = c_size_t(ctypes.sizeof(transport))
        check(library.tally_mpi_connect_sized(*arguments, size, error))
    assert (transport.name, transport.rank) == (b"mpi", communicator.rank)
    methods = all_gather, start, is_done, finish, release
    return SimpleNamespace(**{method.__name__: method for method in methods})


def use_the_c_transport(rank):
    from mpi4py import MPI

    from steptally._backends.mpi import MpiChannel

    def connect(channel):
        vars(channel).update(vars(connect_in_c(MPI.COMM_WORLD, channel.timeout)))

    MpiChannel._connect = connect


# Past eight ranks the all-gather changes its method.
@pytest.mark.parametrize(("size", "tree"), [(2, False), (3, True), (9, False)])
def test_the_c_transport_carries_the_shared_cases(size, tree, tmp_path):
    def gather_long_text(rank):
        return distributed.all_gather(str(rank) * 100_000) == [
            str(n) * 100_000 for n in range(size)
        ]

    def train_with_a_lag(rank):
        with steptally.Run(lag=2) as run:
            for step in range(6):
                run.log("steps", step + rank, reduce="sum")
                run.commit()
            return run.callback_metrics["steps"]

    with on_path(tree), start_ranks("mpi", size) as ranks:
        assert ranks.run(train_with_a_lag) == [3 * size + sum(range(size))] * size  # By mpi4py.
        ranks.run(use_the_c_transport)
        check_cases(ranks, tmp_path)
        assert ranks.run(gather_long_text) == [True] * size
        assert ranks.run(train_with_a_lag) == [3 * size + sum(range(size))] * size
        assert ranks.exit_codes() == [0]


def test_the_c_transport_refuses_what_cannot_work_and_bounds_its_waits():
    def check(rank):
        from mpi4py import MPI

        assert connect_in_c(MPI.COMM_SELF, math.inf, True).all_gather(b"alone") == b"alone"
        with pytest.raises(ValueError, match="intracommunicator"):
            connect_in_c(MPI.COMM_NULL, 1)
        with pytest.raises(ValueError, match="above 0 seconds"):
            connect_in_c(MPI.COMM_WORLD, math.nan)
        MPI.COMM_WORLD.Barrier()
        link, swapper = connect_in_c(MPI.COMM_WORLD, 2), connect_in_c(MPI.COMM_WORLD, 1000)
        if rank == 0:
            start = time.monotonic()
            with pytest.raises(steptally.SyncError, match="rank 0 waited 2 s for another rank, "):
                link.all_gather(b"late")
            assert 2 <= time.monotonic() - start < 20
            link.release()
            swapper.start(b"late", 1)
            assert not swapper.is_done()
            with pytest.raises(steptally.SyncError, match="rank 0 waited 1000 s"):
                swapper.finish(999.9)
            with pytest.raises(steptally.SyncError, match="for another rank to connect"):
                connect_in_c(MPI.COMM_WORLD, 0.2)

    def outlive_mpi(rank):
        from mpi4py import MPI

        link = connect_in_c(MPI.COMM_WORLD, 20)
        MPI.Finalize()
        with pytest.raises(steptally.SyncError, match="before MPI_Finalize"):
            link.all_gather(b"late")
        link.release()
        with pytest.raises(ValueError, match="call MPI_Init first"):
            connect_in_c(MPI.COMM_WORLD, 1)

    with start_ranks("mpi", 2) as ranks:
        ranks.run(check)
    with start_ranks("mpi", 2) as ranks:
        ranks.run(outlive_mpi)
        assert ranks.exit_codes() == [0]


def test_a_communicator_is_a_group_whose_own_messages_are_left_alone():
    def check(rank):
        from mpi4py import MPI

        reversed_pair = MPI.COMM_WORLD.Split(0 if rank else MPI.UNDEFINED, -rank)
        if rank == 0:
            with pytest.raises(ValueError, match="rank 0 is not in the group"):
                steptally.Run(group=reversed_pair)
            return None
        anything = reversed_pair.irecv(source=MPI.ANY_SOURCE, tag=MPI.ANY_TAG)
        assert distributed.all_gather(rank, reversed_pair) == [2, 1]
        with steptally.Run(group=reversed_pair) as run:
            run.log("lowest", rank, reduce="last")
            # The job's own collective starts before the commit on one rank, and after on the other.
            barrier = reversed_pair.Ibarrier() if rank == 1 else None
            run.commit()
            (barrier or reversed_pair.Ibarrier()).Wait()
        reversed_pair.send("the job's", dest=1 - reversed_pair.rank)
        return run.callback_metrics["lowest"], anything.wait()

    with start_ranks("mpi", 3) as ranks:
        assert ranks.run(check) == [None, (2, "the job's"), (2, "the job's")]
