"""Histograms, texts, tables and images as the SDK's objects."""

from __future__ import annotations

import base64
import html
import json
from typing import Any

Message = dict[str, Any]

_LONGEST_LIST = 108  # The SDK drops the rest of a list of media.


def values_of(wandb: Any, items: list[Message], folder: str) -> list[Any]:
    """For the items of one name and kind, the values to log, each under a key of its own.

    `folder` must last until they are logged.
    """
    kind = items[0]["kind"]
    if kind == "histogram":
        histograms = [item["histogram"] for item in items]
        return [wandb.Histogram(np_histogram=(h["counts"], h["edges"])) for h in histograms]
    if kind == "table":
        return [wandb.Table(**json.loads(item["table"]), allow_mixed_types=True) for item in items]
    if kind == "text":
        page = "<hr>".join(_paragraph(item["text"]) for item in items)
        return [wandb.Html(f'<meta charset="utf-8">{page}', inject=False)]
    images = [_image(wandb, item, f"{folder}/{index}") for index, item in enumerate(items)]
    if len(images) == 1:
        return images
    return [images[at : at + _LONGEST_LIST] for at in range(0, len(images), _LONGEST_LIST)]


def _paragraph(text: str) -> str:
    return f'<div style="white-space: pre-wrap; font-family: monospace">{html.escape(text)}</div>'


def _image(wandb: Any, item: Message, stem: str) -> Any:
    """From a file, so that W&B gets the very bytes."""
    path = f"{stem}.{item['format']}"
    with open(path, "wb") as file:
        file.write(base64.b64decode(item["image"]))
    return wandb.Image(path, caption=item.get("caption"))
