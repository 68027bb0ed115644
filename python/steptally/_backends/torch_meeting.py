"""How the members of a torch group meet in the job's key-value store, before they connect.

torch's own way to make a group involves every rank of the job, cannot be interrupted, and does not
say who is missing.
"""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from steptally._backends.channel import Channel, group_key, poll

_COMPLETE = b"complete"


def part_of(store: Any, prefix: str) -> Any:
    return dist.PrefixStore(prefix, store)  # type: ignore[attr-defined]


class Meeting:
    """Waits for all members. A group's meetings are numbered, and each rank counts its own; one
    that was given up is skipped by those who come later, which brings the counts into step."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        job_store = dist.distributed_c10d._get_default_store()
        self._counts = part_of(job_store, f"steptally/{group_key(channel.members)}")
        while True:
            number = self._counts.add(f"count/{channel.rank}", 1)
            self.store = part_of(self._counts, str(number))
            if not self._is_decided("arrival"):
                break
        if self._vote("arrival", _COMPLETE) != _COMPLETE:
            raise channel.late(self._absent(number))

    def first_complaint(self, complaint: str | None) -> str | None:
        """The same on all members: what one of them complained of, if any did."""
        verdict = self._vote("outcome", complaint.encode() if complaint else _COMPLETE)
        return None if verdict == _COMPLETE else verdict.decode()

    def _vote(self, topic: str, vote: bytes) -> bytes:
        verdict = b"a rank did not answer"
        try:
            if vote != _COMPLETE or self.store.add(f"{topic}/votes", 1) == self._channel.world_size:
                verdict = vote
            else:
                poll(lambda: self._is_decided(topic), self._channel.timeout, longest_nap=0.05)
        finally:
            # The first verdict stands, also if this rank was interrupted.
            verdict = bytes(self.store.compare_set(topic, "", verdict.decode()))
        return verdict

    def _is_decided(self, topic: str) -> bool:
        if hasattr(self.store, "check"):
            return bool(self.store.check([topic]))
        # Before torch 2.2. For a missing key this gives back the expected value, and sets nothing.
        return bool(self.store.compare_set(topic, "open", "open") != b"open")

    def _absent(self, number: int) -> list[int]:
        ranks = range(self._channel.world_size)
        return [rank for rank in ranks if self._counts.add(f"count/{rank}", 0) < number]
