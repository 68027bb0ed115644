"""A reader of run logs that follows docs/format.md and shares no code with the library."""

import json
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

ROW, NAMES, EVENT, CONFIG, COUNTERS, OPENING, END, CUT, DIGEST = range(1, 10)
STANDING, LOAD, CHANGE, CONTENTS, LIST, ASIDE = range(10, 16)
MARKER = b"\xf7\xc1"


def crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def crc(data):
    state = 0xFFFFFFFF
    for byte in data:
        state = state >> 8 ^ CRC_TABLE[(state ^ byte) & 0xFF]
    return struct.pack("<I", state ^ 0xFFFFFFFF)


class Payload:
    def __init__(self, data):
        self.data, self.at = data, 0

    def more(self):
        return self.at < len(self.data)

    def take(self, count):
        self.at += count
        assert self.at <= len(self.data)
        return self.data[self.at - count : self.at]

    def u8(self):
        return self.take(1)[0]

    def f32(self):
        return struct.unpack("<f", self.take(4))[0]

    def f64(self):
        return struct.unpack("<d", self.take(8))[0]

    def varint(self):
        byte = self.u8()
        return byte if byte < 0x80 else byte - 0x80 + (self.varint() << 7)

    def signed(self):
        number = self.varint()
        return -(number + 1) // 2 if number % 2 else number // 2

    def text(self):
        return self.take(self.varint()).decode()

    def counters(self):
        return self.signed(), self.signed(), self.signed()

    def live_rows(self):
        return self.varint(), self.signed(), self.signed(), self.signed()

    def value(self):
        values = [lambda: None, lambda: False, lambda: True, self.signed, self.f64, self.text]
        return [*values, lambda: json.loads(self.text())][self.u8()]()

    def settings(self):
        return [(self.text(), self.value()) for _ in range(self.varint())]

    def histogram(self):
        buckets, is_narrow = divmod(self.varint(), 2)
        fields = {name: self.varint() for name in ("count", "nonfinite")}
        fields.update({name: self.f64() for name in ("min", "max", "sum")})
        edges = [self.f32() if is_narrow else self.f64() for _ in range(buckets + 1)]
        return {**fields, "edges": edges, "counts": [self.varint() for _ in range(buckets)]}

    def table(self):
        width, height = self.varint(), self.varint()
        columns = [self.text() for _ in range(width)]
        return {
            "columns": columns,
            "rows": [[self.value() for _ in columns] for _ in range(height)],
        }

    def image(self):
        kind = ["image/png", "image/jpeg"][self.u8()]
        self.varint(), self.varint()
        caption = self.text() if self.u8() else None
        return {"type": kind, "caption": caption, "data": self.take(self.varint())}

    def attachment(self, contents):
        """The next of a list, as its name and its fields."""
        name, kind, rank = self.text(), self.u8(), self.signed()
        stored = contents.take(self.varint())
        assert crc(stored) == self.take(4)
        content = Payload(stored.replace(b"\xf7\0", b"\xf7"))
        if kind == 1:
            return name, content.histogram()
        read = {2: lambda: {"text": content.text()}, 4: content.table, 8: content.image}[kind]
        return name, {"rank": rank, **read()}

    def cut(self):
        sequence, kind, target = self.varint(), self.u8(), self.signed()
        self.signed(), self.u8(), self.f64()
        return sequence, kind, target

    def opening(self):
        assert self.take(4) == struct.pack("<I", 1)
        run_id = self.take(32).decode()
        self.f64(), self.varint(), self.f64()
        return run_id


@dataclass
class Row:
    sequence: int
    step: int
    epoch: int
    wall_time: float
    values: dict = field(default_factory=dict)
    attachments: list = field(default_factory=list)


def record_end(data, at):
    """Where the record ends whose head is at `at`, or None if that is no head."""
    head = data[at : at + 8]
    if len(head) < 8 or head[:2] != MARKER:
        return None
    if head[7] != 0xFF ^ head[2] ^ head[3] ^ head[4] ^ head[5] ^ head[6]:
        return None
    return at + 12 + int.from_bytes(head[3:7], "little")


def is_sound(data, at):
    end = record_end(data, at)
    return end is not None and end <= len(data) and crc(data[at : end - 4]) == data[end - 4 : end]


def is_torn(data, at):
    return len(data) - at < 8 or not any(data[at:]) or (record_end(data, at) or 0) > len(data)


def records(data):
    """Yields (type, payload), and (None, None) for each damaged stretch."""
    at, after_damage = 60, False
    while at < len(data):
        if is_sound(data, at):
            end, kind = record_end(data, at), data[at + 2]
            if after_damage or kind < 0x80:
                yield kind & 0x7F, Payload(data[at + 8 : end - 4])
            at, after_damage = end, False
            continue
        sound = next((i for i in range(at, len(data)) if is_sound(data, i)), None)
        if sound is None and is_torn(data, at):
            return
        yield None, None
        at, after_damage = sound or len(data), True


def levels(key):
    return re.findall(r"((?:\\.|[^/\\])*)/", key + "/", re.DOTALL)


class RunLog:
    """`rows` are the live ones. Each digest is checked against the records before it."""

    def __init__(self, path):
        path = Path(path)
        data = (path / "run.tally" if path.is_dir() else path).read_bytes()
        self.rows, self.events, self.outcomes, self.cuts = [], [], [], []
        self.subjects = []  # (name, rank) of the events that have those fields
        self.loads, self.changes, self.standings, self.place = [], [], 0, None
        self.names, self.config, self.totals = {}, {}, set()
        self.counters, self.run_id, self.digests = (0, 0, 0), None, 0
        self.damage = int(crc(data[:12]) != data[12:16] or crc(data[16:56]) != data[56:60])
        assert self.damage or data[:12] == b"\x89TALLY\r\n\1\0\0\0"
        self.aside = set()  # The sequences of such rows.
        self._contents, self._listed = None, {}
        self._history = []  # (sequence, the list of live rows, its length then)
        for kind, payload in records(data):
            if kind is None:
                self.damage += 1
            else:
                self._take(kind, payload)

    def series(self, name):
        return [(row.step, row.values[name]) for row in self.rows if name in row.values]

    def attachments(self):
        found = {}
        for row in self.rows:
            for name, fields in row.attachments:
                found.setdefault(name, []).append({"step": row.step, **fields})
        return found

    def _take(self, kind, payload):
        if kind == ROW:
            self._take_row(payload)
        elif kind == NAMES:
            series = payload.varint()
            while payload.more():
                self.names[series] = payload.text()
                series += 1
        elif kind == EVENT:
            step, _ = payload.signed(), payload.f64()
            self.events.append((payload.text(), step, payload.text()))
            if payload.more():
                self.subjects.append((payload.text(), payload.signed()))
        elif kind == CONFIG:
            payload.f64()
            for key, value in payload.settings():
                self._set(key, value)
        elif kind == COUNTERS:
            self._take_counters(payload)
        elif kind == OPENING:
            self.run_id = payload.opening()
        elif kind == END:
            self.outcomes.append(["finished", "failed", "exited"][payload.u8()])
            payload.f64()
            self._take_counters(payload)
        elif kind == CUT:
            self._take_cut(*payload.cut())
        elif kind == DIGEST and not self.damage:
            self._check_digest(payload)
        elif kind == STANDING and not self.damage:
            self.standings += 1
            self._check_standing(payload.live_rows(), self._last_values(payload, with_names=False))
        elif kind == LOAD:
            self.loads.append((payload.text(), payload.varint()))
        elif kind == CONTENTS:
            self._contents = payload
        elif kind == LIST and not self.damage:
            listed = self._listed[payload.varint()] = []
            while payload.more():
                listed.append(payload.attachment(self._contents))
        elif kind == ASIDE:
            self.aside.add(payload.varint())
        elif kind == CHANGE:
            payload.f64(), payload.text()
            self.changes.append(payload.text())

    def _take_counters(self, payload):
        self.counters = payload.counters()
        self.place = payload.varint() if payload.more() else None

    def _take_row(self, payload):
        row = Row(payload.varint(), payload.signed(), payload.signed(), payload.f64())
        series = 0
        while payload.more():
            head = payload.varint()
            series = payload.varint() if head & 8 else series
            read = [payload.f32, payload.f64, payload.signed][head & 3]
            for _ in range(head >> 4):
                row.values[self.names[series]] = read()
                if head & 4:
                    self.totals.add(self.names[series])
                series += 1
        row.attachments = self._listed.pop(row.sequence, [])
        self.rows.append(row)
        if row.sequence not in self.aside:
            self.counters = row.step + 1, row.epoch, row.step
        self._history.append((row.sequence, self.rows, len(self.rows)))

    def _take_cut(self, sequence, is_restore, target):
        self.cuts.append((sequence, is_restore, target))
        if is_restore:
            earlier = [(rows, count) for when, rows, count in self._history if when < target]
            rows, count = earlier[-1] if earlier else ([], 0)
            self.rows = rows[:count]
        else:
            self.rows = [row for row in self.rows if row.step < target]
        self._history.append((sequence, self.rows, len(self.rows)))

    def _set(self, key, value):
        for other in list(self.config):
            if other != key and all(a == b for a, b in zip(levels(key), levels(other))):
                del self.config[other]
        self.config[key] = value

    def _check_digest(self, payload):
        self.digests += 1
        assert payload.opening() == self.run_id
        assert payload.counters() == self.counters
        stale = payload.u8()
        live = payload.live_rows()
        assert [payload.cut() for _ in range(payload.varint())] == self.cuts
        assert repr(dict(payload.settings())) == repr(self.config)
        last = self._last_values(payload, with_names=True)
        load_count = payload.varint() if payload.more() else 0
        assert [(payload.text(), payload.varint()) for _ in range(load_count)] == self.loads
        assert not payload.more()
        if not stale:
            self._check_standing(live, last)

    def _last_values(self, payload, with_names):
        last = {}
        for series in range(payload.varint()):
            assert not with_names or payload.text() == self.names[series]
            form = payload.u8()
            if form & 3:
                last[self.names[series]] = repr(
                    payload.f64() if form & 3 == 1 else payload.signed()
                )
        return last

    def _check_standing(self, live, last):
        if self.rows:
            top = max(row.step for row in self.rows)
            lead = self.rows[0]
            for row in self.rows:
                if row.sequence not in self.aside or row.step >= lead.step:
                    lead = row
            assert live == (len(self.rows), lead.step, lead.epoch, top)
            assert last == {k: repr(v) for row in self.rows for k, v in row.values.items()}
