"""Media from several ranks. The random model test has uneven ranks, sync_every, lag and resumes."""

from contextlib import suppress

import pytest

import steptally
from support import thread_ranks
from support.device import current_stream, on_device
from support.ranks import run_on_ranks
from support.thread_ranks import run_on_threads

MIB = 1 << 20


@pytest.fixture
def blocks(monkeypatch):
    """The size of each block that rank 0 sends."""
    sizes, start = [], thread_ranks._Channel.start

    def measured(self, block, peer):
        sizes.extend([len(block)] * (self.rank == 0))
        start(self, block, peer)

    monkeypatch.setattr(thread_ranks._Channel, "start", measured)
    return sizes


def test_real_ranks_items_are_in_order_of_rank_and_their_tables_are_joined(tmp_path):
    def train(rank):
        import torch

        with steptally.Run(tmp_path, writer_rank=1) as run:
            run.log_text("said", f"rank {rank}")
            run.log_table("samples", [{"rank": rank, f"only {rank}": row} for row in range(rank)])
            run.log_table("samples", {"rank": [-rank]})
            if rank == 2:
                run.log_image("picture", torch.ones(3, 64, 64), "white")
            run.commit()

    run_on_ranks(3, train)
    media = steptally.read(tmp_path).media
    assert [(item["rank"], item["text"]) for item in media["said"]] == [
        (rank, f"rank {rank}") for rank in range(3)
    ]
    [table], [picture] = media["samples"], media["picture"]
    assert (table["rank"], table["columns"]) == (0, ["rank", "only 1", "only 2"])
    assert table["rows"] == [
        [0, None, None],
        [1, 0, None],
        [-1, None, None],
        [2, None, 0],
        [2, None, 1],
        [-2, None, None],
    ]
    assert (picture["rank"], picture["caption"]) == (2, "white")


def test_tables_that_would_be_too_large_together_stay_apart(tmp_path):
    def train(rank):
        with steptally.Run(tmp_path) as run:
            run.log_table("t", [dict.fromkeys(range(3000))] if rank else {"tall": range(3000)})

    run_on_threads(2, train)
    tables = steptally.read(tmp_path).media["t"]
    assert [(each["rank"], len(each["rows"])) for each in tables] == [(0, 3000), (1, 1)]


def test_the_writers_media_never_travel(tmp_path, blocks):
    def train(rank):
        with steptally.Run(tmp_path, writer_rank=1) as run:
            for _ in range(3):
                if rank == 1:
                    run.log_text("long", "x" * MIB)
                run.commit()
            if rank == 1:
                run.log_text("long", "x" * MIB)

    run_on_threads(3, train)
    assert max(blocks) < 1024
    assert len(steptally.read(tmp_path).media["long"]) == 4


def test_a_large_item_does_not_inflate_the_exchanges_after_it(tmp_path, blocks):
    def train(rank):
        with steptally.Run(tmp_path) as run:
            for step in range(20):
                if rank == 1 and step in (3, 4, 12):
                    run.log_text("long", "x" * MIB)
                run.commit()

    run_on_threads(2, train)
    assert sum(size > 1024 for size in blocks) <= 4  # Two in a row size one more.


@pytest.mark.filterwarnings("ignore:the run ended before its ranks had exchanged")
def test_what_another_rank_may_send_falls_as_the_ranks_rise():
    text = "x" * (5 * MIB)

    def train(rank):
        # It ends with no exchange, in which these 64 threads would each get 64 long blocks.
        with suppress(KeyboardInterrupt), steptally.Run(sync_every=2) as run:
            if rank < 2:
                run.log_text("long", text)
            run.commit()
            if rank == 0:
                run.log_text("long", text)
            elif rank == 1:
                with pytest.raises(ValueError, match=f"on 64 ranks.* {8 * MIB} bytes.*writer rank"):
                    run.log_text("long", text)
            raise KeyboardInterrupt

    run_on_threads(64, train)


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_media_that_wait_behind_a_device_count_against_their_own_exchange_alone():
    text = "x" * (5 * MIB)

    def train(rank):
        with suppress(KeyboardInterrupt), steptally.Run(lag=3) as run:
            if rank == 1:
                with current_stream().busy():
                    for _ in range(3):
                        run.log_text("long", text)
                        run.log("x", on_device(1))
                        with pytest.raises(ValueError, match=f"{8 * MIB} bytes"):
                            run.log_text("long", text)
                        run.commit()
                    raise KeyboardInterrupt
            raise KeyboardInterrupt

    run_on_threads(64, train)


def test_a_state_gives_its_uncommitted_media_to_any_number_of_ranks(tmp_path):
    def save(rank):
        with steptally.Run(tmp_path) as run:
            run.log_table("t", [{"rank": rank}])
            run.flush()
            return run.state_dict()

    def load(rank, state):
        with steptally.Run(tmp_path) as run:
            run.log_text("lost", "a load replaces it")
            run.load_state_dict(state)

    state = run_on_threads(3, save)[0]
    for world_size in 1, 2, 4:
        run_on_threads(world_size, load, state)
        media = steptally.read(tmp_path).media
        assert {name: [each["rows"] for each in media[name]] for name in media} == {
            "t": [[[0], [1], [2]]]
        }


def test_a_state_says_that_it_lacks_media_too_large_to_go_to_all_ranks(tmp_path, blocks):
    def train(rank):
        with steptally.Run(tmp_path) as run:
            if rank == 0:
                run.log_text("long", "x" * (9 * MIB))
            run.flush()
            state = run.state_dict()
            if rank:
                return run.load_state_dict(state)
            with pytest.raises(steptally.Warning, match="commit before saving"):
                run.load_state_dict(state)

    run_on_threads(64, train)
    assert max(blocks) < 1024
