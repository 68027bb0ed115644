"""What every back end must do alike, on one, two and three real ranks, and along the tree.

A test's `check` runs on every rank, and makes its assertions there.
"""

import math
import time
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import steptally
from steptally import distributed
from support.arrays import as_numpy, assert_array, make
from support.cases import bits, check_cases
from support.engines import ENGINES, start_ranks
from support.ranks import on_path

SMALL, LARGE = 6, 6000  # Elements: within the first round, and beyond it.
OWN_LIBRARY = {"serial": "torch", "mpi": "numpy", "horovod": "torch"}


class Job:
    """Ranks that the tests share. They are replaced if a test leaves them out of step."""

    def __init__(self, engine, size, tree):
        self.engine, self.size, self.tree = engine, size, tree
        self._ranks = self._start()
        # Importing a library takes each rank seconds, so one size tries those of other engines.
        self.libraries = [OWN_LIBRARY.get(engine, engine)]
        if size == 2 or engine == "serial":
            foreign = (
                ["numpy", "torch", "jax"] if engine in ("serial", "mpi") else ["numpy", "torch"]
            )
            self.libraries += [each for each in foreign if each not in self.libraries]

    def _start(self):
        with on_path(self.tree):
            return start_ranks(self.engine, self.size)

    @property
    def ranks(self):
        if self._ranks.broken:
            self._ranks.close()
            self._ranks = self._start()
        return self._ranks

    def run(self, check, *arguments):
        return self.ranks.run(check, self.size, *arguments)

    def run_with_arrays(self, check, *arguments):
        for library in self.libraries:
            for length in (SMALL, LARGE):
                self.run(check, library, length, *arguments)


JOBS = {
    **{
        f"{engine}-{size}": (engine, size, False)
        for engine in ENGINES
        for size in ((1,) if engine == "serial" else (1, 2, 3))
    },
    **{f"{engine}-tree": (engine, 3, True) for engine in ENGINES if engine in ("torch", "mpi")},
}


@pytest.fixture(scope="module", params=JOBS)
def job(request):
    job = Job(*JOBS[request.param])
    yield job
    with job.ranks as ranks:
        assert set(ranks.exit_codes()) == {0}


def test_the_shared_cases_give_their_exact_series(job, tmp_path):
    check_cases(job.ranks, tmp_path)


def test_auto_finds_the_engine_and_the_rank(job):
    def check(rank, size, engine):
        place = engine, rank, size
        assert (distributed.backend(), distributed.rank(), distributed.world_size()) == place
        with distributed.connect(engine) as connection:
            assert (connection.backend(), connection.rank(), connection.world_size()) == place
            assert connection.all_gather(rank) == list(range(size))
        with pytest.raises(steptally.Error, match="closed"):
            connection.barrier()
        with distributed.connect("serial") as alone:
            assert (alone.rank(), alone.all_gather(rank)) == (0, [rank])

    job.run(check, job.engine)


def test_a_barrier_waits_for_the_last_rank(job, tmp_path):
    def check(rank, size):
        distributed.barrier()
        if rank == size - 1:
            time.sleep(0.3)  # Longer than one slice of a wait.
            (tmp_path / "came").touch()
        assert distributed.barrier() is None
        assert (tmp_path / "came").exists()

    job.run(check)


def test_numbers_reduce_exactly(job):
    def rounded(exact, values):
        whole = all(isinstance(value, int) for value in values) and abs(exact) < 2**63
        return int(exact) if whole else float(exact)

    def check(rank, size):
        for values in (
            [1e100, 1.0, -1e100],
            [0.1, 0.2, 0.3],
            [2**53 + 1, 2**53 + 3, 5],
            [2**62, 2**62, -7],
            [3, 1.5, -2],
            [5e-324, 5e-324, 0.0],
            [True, False, True],
        ):
            values, weights = values[:size], [3, 0.7, 1879][:size]
            exact = [Fraction(value) for value in values]
            for op, function in (("sum", sum), ("MIN", min), ("Max", max)):
                assert bits(distributed.all_reduce(values[rank], op)) == bits(
                    rounded(function(exact), values)
                )
            assert bits(distributed.all_reduce(values[rank], "mean")) == bits(
                float(sum(exact) / size)
            )
            mean = sum(x * Fraction(w) for x, w in zip(exact, weights)) / sum(
                map(Fraction, weights)
            )
            assert bits(distributed.all_reduce(values[rank], "mean", weight=weights[rank])) == bits(
                float(mean)
            )

    job.run(check)


def test_every_kind_of_number_reduces_to_a_python_number(job):
    def check(rank, size):
        for value in (
            np.float32(0.5),
            np.float64(0.5),
            np.float16(0.5),
            Fraction(1, 2),
            Decimal("0.5"),
        ):
            assert bits(distributed.all_reduce(value)) == bits(0.5 * size)
        for value in (np.int8(100), np.uint64(100)):
            assert bits(distributed.all_reduce(value)) == bits(100 * size)
        assert bits(distributed.all_reduce(2**70)) == bits(2.0**70 * size)
        assert bits(distributed.all_reduce(-0.0)) == bits(0.0)

    job.run(check)


def test_product_and_the_bitwise_ops(job):
    def check(rank, size):
        assert bits(distributed.all_reduce(rank + 2, "product")) == bits([2, 6, 24][size - 1])
        assert bits(distributed.all_reduce(0.5, "PRODUCT")) == bits(0.5**size)
        assert distributed.all_reduce(2**40, "product") == 2 ** (40 * size)
        assert distributed.all_reduce(8 | 1 << rank, "or") == 8 | (1 << size) - 1
        assert distributed.all_reduce(~(1 << rank), "and") == -1 << size
        assert distributed.all_reduce(rank == size - 1, "or") is True
        assert distributed.all_reduce(np.bool_(rank != size - 1), "AND") is False

    job.run(check)


def test_a_nan_on_any_rank_shows_unless_its_weight_is_zero(job):
    def check(rank, size):
        last = rank == size - 1
        value = math.nan if last else 2.0
        for op in ("sum", "mean", "min", "max", "product"):
            assert math.isnan(distributed.all_reduce(value, op))
        mean = distributed.all_reduce(value, "mean", weight=0 if last else 1)
        assert mean == 2.0 if size > 1 else math.isnan(mean)

    job.run(check)


VALUES = [
    *(1, 1.5, -0.0, True, 2**53 + 1, -(2**63), 2**63, 10**40, 16777217, math.inf),
    *(np.float32(0.1), np.int16(3), Fraction(1, 3)),
    *("", "plain", "naïve 损失 🎉", "nul\0inside", "\udcff", "long é" * 50_000),
    *(None, b"bytes", {"a": [1, (2, 3)]}, list(range(20_000))),
]


def test_numbers_strings_and_objects_gather_as_each_rank_gave_them(job):
    def check(rank, size):
        for start in range(len(VALUES)):
            given = [VALUES[(start + each) % len(VALUES)] for each in range(size)]
            gathered = distributed.all_gather(given[rank])
            assert type(gathered) is list
            assert [(type(x), repr(x)) for x in gathered] == [(type(x), repr(x)) for x in given]

    job.run(check)


def test_numbers_strings_and_objects_broadcast_unchanged(job):
    def check(rank, size):
        for number, value in enumerate(VALUES):
            source = number % size
            received = distributed.broadcast(value if rank == source else (x for x in ()), source)
            assert (type(received), repr(received)) == (type(value), repr(value))
            assert received is not value or not isinstance(value, (list, dict))

    job.run(check)


def ramp(rank, length):
    """Small whole numbers, which every dtype holds and every order of adding gets right."""
    return (np.arange(length).reshape(-1, 2) * (rank + 1) + rank) % 5 + 1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int32", "int16", "uint8"])
def test_arrays_reduce_to_a_new_array_of_their_kind(job, dtype):
    def check(rank, size, library, length):
        if (library, dtype) == ("numpy", "bfloat16"):
            return
        stack = np.stack([ramp(each, length) for each in range(size)])
        mine = make(library, stack[rank], dtype)
        ops = {"sum": np.add, "min": np.minimum, "max": np.maximum, "product": np.multiply}
        if "int" in dtype:
            ops.update({"and": np.bitwise_and, "or": np.bitwise_or})
        for op, function in ops.items():
            assert_array(distributed.all_reduce(mine, op), mine, function.reduce(stack))
        np.testing.assert_array_equal(as_numpy(mine), stack[rank])

    job.run_with_arrays(check)


def test_the_mean_of_arrays_is_weighted_and_floating(job):
    def check(rank, size, library, length):
        stack, weights = np.stack([ramp(each, length) for each in range(size)]), [1, 3, 4][:size]
        floating = "float64" if library == "numpy" else "float32"
        for dtype, result_dtype in (("float32", "float32"), ("int32", floating)):
            mine = make(library, stack[rank] * 6, dtype)
            assert_array(
                distributed.all_reduce(mine, "mean"), mine, stack.sum(0) * 6 / size, result_dtype
            )
            mean = distributed.all_reduce(mine, "mean", weight=np.float64(weights[rank]))
            assert_array(mean, mine, np.average(stack * 6, 0, weights), result_dtype)
        huge = make(library, np.full(length, 2.0**127), "float32")
        assert_array(distributed.all_reduce(huge, "mean", weight=2.0**1000), huge, as_numpy(huge))

    job.run_with_arrays(check)


def test_a_nan_in_an_array_shows_unless_its_weight_is_zero(job):
    def check(rank, size, library, length):
        spoiled = np.array([math.nan] + [2.0] * length)
        for culprit in {0, size - 1}:
            mine = make(library, spoiled if rank == culprit else [2.0] * (length + 1), "float32")
            for op in ("min", "max", "mean"):
                assert_array(distributed.all_reduce(mine, op), mine, spoiled)
            mean = distributed.all_reduce(mine, "mean", weight=rank != culprit)
            assert_array(mean, mine, [2.0 if size > 1 else math.nan] * (length + 1))

    job.run_with_arrays(check)


def test_bools_reduce_as_truths(job):
    def check(rank, size, library, length):
        stack = np.stack([ramp(each, length) > 2 for each in range(size)])
        mine = make(library, stack[rank], "bool")
        for op in ("or", "max", "sum"):
            assert_array(distributed.all_reduce(mine, op), mine, stack.any(0))
        for op in ("and", "min", "product"):
            assert_array(distributed.all_reduce(mine, op), mine, stack.all(0))

    job.run_with_arrays(check)


def test_wide_and_complex_arrays_lose_nothing(job):
    def check(rank, size, library, length):
        if library in ("jax", "xla"):  # Their users have 32 bits unless they ask.
            return
        for dtype, value in (("int64", 2**53 + 1), ("float64", 1 + 2**-40), ("complex64", 1 + 2j)):
            mine = make(library, [value] * length, dtype)
            assert_array(distributed.all_reduce(mine), mine, [value * size] * length)
            assert_array(distributed.all_gather(mine), mine, [value] * length * size)
            assert_array(distributed.broadcast(mine), mine, [value] * length)

    job.run_with_arrays(check)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_arrays_gather_along_a_first_dimension_that_may_differ(job, dtype):
    def check(rank, size, library, length):
        if (library, dtype) == ("numpy", "bfloat16"):
            return
        for lengths in ([length] * 3, [length, 2, length + 4], [0, length, 2], [0, 0, 0]):
            parts = [
                ramp(each, lengths[each]) % (2 if dtype == "bool" else 9) for each in range(size)
            ]
            mine = make(library, parts[rank], dtype)
            assert_array(distributed.all_gather(mine), mine, np.concatenate(parts))
            np.testing.assert_array_equal(as_numpy(mine), parts[rank])

    job.run_with_arrays(check)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_an_array_broadcasts_to_ranks_that_pass_anything(job, dtype):
    def check(rank, size, library, length):
        if (library, dtype) == ("numpy", "bfloat16"):
            return
        for source in range(size):
            values = ramp(source, length) % (2 if dtype == "bool" else 9)
            array = make(library, values, dtype)
            assert_array(
                distributed.broadcast(array if rank == source else None, source), array, values
            )

    job.run_with_arrays(check)


def test_arrays_of_no_dimension_or_no_element(job):
    def check(rank, size, library):
        scalar, empty = (
            make(library, rank + 1, "float32"),
            make(library, np.ones((0, 3)), "float32"),
        )
        assert_array(distributed.all_reduce(scalar), scalar, size * (size + 1) / 2)
        assert_array(distributed.all_gather(scalar), scalar, np.arange(size) + 1)
        assert_array(distributed.broadcast(scalar), scalar, 1)
        for op in ("sum", "mean", "max"):
            assert_array(distributed.all_reduce(empty, op), empty, np.ones((0, 3)))
        assert_array(distributed.broadcast(empty), empty, np.ones((0, 3)))

    for library in job.libraries:
        job.run(check, library)


def test_views_that_are_not_contiguous_are_read_and_left_alone(job):
    def check(rank, size, library, length):
        whole = make(library, ramp(rank, length), "float32")
        for view in (lambda x: x.T, lambda x: x[:, 1], lambda x: x[1::2, :1], lambda x: x[:1, 0]):
            parts, mine = [view(ramp(each, length)) for each in range(size)], view(whole)
            results = [
                distributed.all_reduce(mine),
                distributed.all_gather(mine),
                distributed.broadcast(mine),
            ]
            for result, expected in zip(results, [sum(parts), np.concatenate(parts), parts[0]]):
                assert_array(result, mine, expected)
                result += 1  # It shares no memory with the input.
        np.testing.assert_array_equal(as_numpy(whole), ramp(rank, length))

    job.run_with_arrays(check)


def test_a_numpy_weight_neither_widens_a_tensor_nor_harms_its_graph(job):
    def check(rank, size, library, length):
        if library not in ("torch", "xla"):
            return
        for weight in (np.float32(2), np.float64(2)):
            leaf = make(library, np.ones(length), "float32").requires_grad_()
            squared = leaf * leaf
            for tensor in (leaf, squared):
                mean = distributed.all_reduce(tensor, "mean", weight=weight)
                assert_array(mean, leaf, np.ones(length))
                results = mean, distributed.all_gather(tensor), distributed.broadcast(tensor)
                assert not any(result.requires_grad for result in results)
            squared.sum().backward()
            np.testing.assert_array_equal(as_numpy(leaf.grad), np.full(length, 2))

    job.run_with_arrays(check)


def test_numpy_arrays_of_text_gather_and_broadcast(job):
    def check(rank, size):
        names = [np.array(["é" * (each + 1)] * (each + 1)) for each in range(size)]
        np.testing.assert_array_equal(distributed.all_gather(names[rank]), np.concatenate(names))
        np.testing.assert_array_equal(distributed.broadcast(names[rank], size - 1), names[-1])

    job.run(check)


def test_values_of_several_pieces_arrive_whole(job):
    def check(rank, size):
        length = 3_000_001
        parts = [
            (np.arange(length + each) * (each + 1) % 999).astype("int16") for each in range(size)
        ]
        assert_array(distributed.all_gather(parts[rank]), parts[0], np.concatenate(parts))
        assert_array(
            distributed.all_reduce(parts[rank][:length]), parts[0], sum(p[:length] for p in parts)
        )
        assert_array(distributed.broadcast(parts[rank], size - 1), parts[0], parts[-1])

    job.run(check)


BAD_CALLS = [
    (lambda: distributed.all_reduce("a"), TypeError, "takes a number, a tensor or an array"),
    (lambda: distributed.all_reduce([1]), TypeError, "takes a number, a tensor or an array"),
    (lambda: distributed.all_reduce(1j), TypeError, "takes a number"),
    (lambda: distributed.all_reduce(1, "median"), ValueError, "one of sum, mean"),
    (lambda: distributed.all_reduce(1, None), TypeError, "op must be a str"),
    (lambda: distributed.all_reduce(1.0, "and"), TypeError, "takes bools, and ints"),
    (lambda: distributed.all_reduce(np.ones(2), "or"), TypeError, "dtype float64"),
    (lambda: distributed.all_reduce(np.array(["a"])), TypeError, "cannot reduce"),
    (lambda: distributed.all_reduce(1, weight=2), ValueError, 'goes with the op "mean"'),
    (lambda: distributed.all_reduce(1, "mean", weight=-1), ValueError, "not negative"),
    (lambda: distributed.all_reduce(1, "mean", weight=math.nan), ValueError, "finite"),
    (lambda: distributed.all_reduce(1, "mean", weight="2"), TypeError, "weight must be a number"),
    (lambda: distributed.all_gather(x for x in ()), TypeError, "goes by pickle"),
    (lambda: distributed.all_gather(np.ma.ones(2)), TypeError, "masked"),
    (lambda: distributed.broadcast(1, 3), ValueError, "src must be a rank from 0"),
    (lambda: distributed.broadcast(1, "0"), TypeError, "src must be a rank"),
]


def test_a_bad_argument_raises_alike_and_holds_up_no_rank(job):
    def check(rank, size):
        for call, kind, message in BAD_CALLS:
            with pytest.raises(kind, match=message):
                call()
            if rank == size - 1:
                with pytest.raises(kind, match=message):
                    call()
            else:
                blame = f"rank {size - 1} called with a bad argument .*{message}"
                with pytest.raises(steptally.SyncError, match=blame):
                    distributed.all_reduce(1)
        assert distributed.all_reduce(1) == size

    job.run(check)


def test_calls_that_disagree_name_the_ranks_and_what_each_gave(job):
    def check(rank, size, library):
        def ones(*shape, dtype="float32"):
            return make(library, np.ones(shape), dtype)

        reduce, gather = distributed.all_reduce, distributed.all_gather
        for first, first_gave, others, others_gave in [
            (
                lambda: reduce(1),
                r"all_reduce\(sum\)",
                lambda: reduce(1, "max"),
                r"all_reduce\(max\)",
            ),
            (lambda: reduce(1), "of a number", lambda: reduce(ones(1)), r"shape \(1,\)"),
            (lambda: reduce(ones(2, 3)), r"\(2, 3\)", lambda: reduce(ones(3, 2)), r"\(3, 2\)"),
            (lambda: reduce(ones(2)), r"\(2,\)", lambda: reduce(ones(LARGE)), rf"\({LARGE},\)"),
            (lambda: reduce(ones(2)), "float32", lambda: reduce(ones(2, dtype="int32")), "int32"),
            (lambda: gather(ones(2, 3)), r"\(n, 3\)", lambda: gather(ones(2, 4)), r"\(n, 4\)"),
            (lambda: gather("a" * LARGE), "of a value", lambda: gather(ones(2)), r"shape \(n\)"),
            (distributed.barrier, "barrier", lambda: gather(1), "all_gather"),
            (
                lambda: distributed.broadcast(1),
                "from rank 0",
                lambda: distributed.broadcast(1, 1),
                "from rank 1",
            ),
        ]:
            rest = "rank 1" if size == 2 else "ranks 1, 2"
            with pytest.raises(
                steptally.SyncError,
                match=f"rank 0 called .*{first_gave}.*; {rest} called .*{others_gave}",
            ):
                (others if rank else first)()
        assert reduce(1) == size

    if job.size == 1:
        assert job.run(lambda rank, size: distributed.all_reduce(1, "max")) == [1]
    else:
        job.run(check, job.libraries[0])


def test_a_group_counts_its_own_ranks_and_leaves_the_others_out(job):
    def check(rank, size, engine, library, members):
        if engine == "horovod" and 1 < len(members) < size:
            import horovod.torch as hvd

            hvd.add_process_set(members)
        if rank not in members:
            with pytest.raises(ValueError, match=f"rank {rank} is not in the group"):
                distributed.barrier(members)
        elif engine == "xla" and 1 < len(members) < size:
            with pytest.raises(ValueError, match="must hold all of them or one"):
                distributed.barrier(members)
        else:
            assert distributed.all_gather(rank, group=members[::-1]) == members
            mine = make(library, [rank] * LARGE, "int32")
            assert_array(distributed.all_reduce(mine, "sum", members), mine, [sum(members)] * LARGE)
            assert_array(distributed.broadcast(mine, 0, members), mine, [members[0]] * LARGE)
            with distributed.connect(group=members) as stage:
                assert (stage.rank(), stage.world_size()) == (members.index(rank), len(members))
                assert stage.broadcast(rank, len(members) - 1) == members[-1]
            with steptally.Run(group=members) as run:
                run.log("ranks", rank, reduce="sum")
                run.commit()
            assert run.callback_metrics["ranks"] == sum(members)
        assert distributed.all_reduce(1) == size

    job.run(check, job.engine, job.libraries[0], list(range(job.size))[-2:])
    job.run(check, job.engine, job.libraries[0], [job.size - 1])


def test_a_group_must_be_ranks_of_the_job(job):
    def check(rank, size):
        for group in ([0, size], [rank, rank], [-1, rank]):
            with pytest.raises(ValueError, match="distinct ranks from 0"):
                distributed.barrier(group)
        for group in ("01", 0, [0.0]):
            with pytest.raises(TypeError, match="group must be a list of ranks"):
                steptally.Run(group=group)

    job.run(check)


def test_two_runs_and_the_collectives_work_side_by_side(job, tmp_path):
    def check(rank, size):
        with (
            steptally.Run(tmp_path / str(rank), writer_rank=size - 1) as one,
            steptally.Run(sync_every=2) as other,
        ):
            for step in range(4):
                one.log_dict({f"many/{n}": rank for n in range(300 * step + 1)}, reduce="sum")
                one.commit()
                assert distributed.all_reduce(step) == step * size
                other.log("step_sum", step, reduce="sum")
                other.commit()
        assert other.callback_metrics == {"step_sum": 3 * size}

    job.run(check)
    assert [each.name for each in tmp_path.iterdir()] == [str(job.size - 1)]
    series = steptally.read(tmp_path / str(job.size - 1))["many/600"]
    assert list(zip(series.steps, series.values)) == [
        (step, sum(range(job.size))) for step in (2, 3)
    ]
