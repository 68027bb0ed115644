"""How the members of a torch group meet in the job's key-value store, before they connect.

torch's own way to make a group involves every rank of the job, cannot be interrupted, and does not
say who is missing.

torchrun's store outlives a restart, with the votes of ranks that are dead. Its nodes count restarts
each for itself, so no variable can name the attempt, and the meeting itself must tell who is alive.

So a new rank closes the meeting in which its predecessor died, and all ranks answer a roll call
before they connect. torch's own groups can still trip over the last attempt's keys.

The static rendezvous restarts only the node on which a rank died. Ranks of other nodes that wait
here follow when their timeout ends; the c10d rendezvous restarts them at once.
"""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from steptally._backends.channel import Channel, group_key, poll

# The votes of a meeting, in order. The dead may have arrived, but a rank answers the roll call only
# once all have. So if one member is of this attempt, all who answer are.
_TOPICS = _ARRIVAL, _ROLL_CALL, _OUTCOME = "arrival", "roll call", "outcome"
_COMPLETE, _UNANSWERED, _ABANDONED = "complete", "a rank did not answer", "a rank has left"


def part_of(store: Any, prefix: str) -> Any:
    return dist.PrefixStore(prefix, store)  # type: ignore[attr-defined]


class Meeting:
    """Waits for all members. A group's meetings are numbered, and each rank counts its own in the
    store. One that was given up is skipped by the others, which brings the counts into step."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        job_store = dist.distributed_c10d._get_default_store()
        meetings = part_of(job_store, f"steptally/{group_key(channel.members)}")
        count = f"count/{channel.rank}"
        while True:
            # If this rank's last meeting is still open, its process died there.
            last = part_of(meetings, str(meetings.add(count, 0)))
            for topic in _TOPICS:
                last.compare_set(topic, "", _ABANDONED)
            self.store = part_of(meetings, str(meetings.add(count, 1)))
            if not self._is_decided(_ARRIVAL) and self._attend():
                return

    def _attend(self) -> bool:
        """False if a member has gone on to the next meeting."""
        for topic in _ARRIVAL, _ROLL_CALL:
            decision = self._vote(topic, _COMPLETE)
            if decision == _ABANDONED:
                return False
            if decision != _COMPLETE:
                ranks = range(self._channel.world_size)
                absent = [rank for rank in ranks if not self.store.add(f"{topic}/{rank}", 0)]
                raise self._channel.late(absent)
        return True

    def first_complaint(self, complaint: str | None) -> str | None:
        """The same on all members: what one of them complained of, if any did."""
        decision = self._vote(_OUTCOME, complaint or _COMPLETE)
        if decision == _ABANDONED:
            raise self._channel.lost(decision)
        return None if decision == _COMPLETE else decision

    def _vote(self, topic: str, vote: str) -> str:
        decision = _UNANSWERED
        try:
            self.store.add(f"{topic}/{self._channel.rank}", 1)
            if vote != _COMPLETE or self.store.add(f"{topic}/votes", 1) == self._channel.world_size:
                decision = vote
            else:
                poll(lambda: self._is_decided(topic), self._channel.timeout, longest_nap=0.05)
        finally:
            # The first decision stands, also if this rank was interrupted.
            decision = bytes(self.store.compare_set(topic, "", decision)).decode()
        return decision

    def _is_decided(self, topic: str) -> bool:
        if hasattr(self.store, "check"):
            return bool(self.store.check([topic]))
        # Before torch 2.2. For a missing key this gives back the expected value, and sets nothing.
        return bool(self.store.compare_set(topic, "open", "open") != b"open")
