"""Makes .wandb files without the SDK: in its older layouts, of any age, and past the limits."""

import json
import zlib

from support.wandb_sdk import BLOCK, CHUNK_HEAD, HEADER


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def items(number, values):
    """As older SDKs write them: under one key, with any object whole. Bytes are JSON as it is."""
    return b"".join(
        field(
            number, field(1, key), field(16, each if isinstance(each, bytes) else json.dumps(each))
        )
        for key, each in values.items()
    )


def history(step, values, time=1.7e9):
    return field(2, items(1, {**values, "_step": step, "_timestamp": time + step}))


def axis(name, step_metric):
    return field(12, field(2 if name.endswith("*") else 1, name), field(4, step_metric))


def config(values):
    return field(5, items(1, values))


def end(code=0):
    return field(18, field(1, code))


def framed(*records):
    data = bytearray(HEADER)
    for record in records:
        at, kinds = 0, (2, 1)  # Of a chunk that is not the record's last, and of one that is.
        while at < len(record):
            if -len(data) % BLOCK < CHUNK_HEAD.size:
                data += bytes(-len(data) % BLOCK)
            piece = record[at : at + BLOCK - len(data) % BLOCK - CHUNK_HEAD.size]
            at += len(piece)
            kind, kinds = kinds[at == len(record)], (3, 4)
            data += CHUNK_HEAD.pack(zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
    return bytes(data)


def spans(data):
    """Where each record starts and ends."""
    at, start = len(HEADER), None
    while (at := at + (-at % BLOCK if -at % BLOCK < CHUNK_HEAD.size else 0)) < len(data):
        _, length, kind = CHUNK_HEAD.unpack_from(data, at)
        start, at = at if kind in (1, 2) else start, at + CHUNK_HEAD.size + length
        if kind in (1, 4):
            yield start, at
