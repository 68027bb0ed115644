"""Takes the secrets out of training arguments, which are about to be published as a config."""

from __future__ import annotations

import re
from collections.abc import Set
from typing import Any

from steptally._config import MAX_DEPTH, _is_collection, _members, _text

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS_SECRET = re.compile(
    r"\b(secrets?|passw(or)?ds?|passphrase|pwd|credentials?|auth|authorization|cookies?|webhook"
    r"|(api|access|account|encryption|hf|hub|license|private|signing|wandb) ?(key|token)s?"
    r"|connection string)\b"
)
# A language model's settings are full of tokens that are only parts of its vocabulary.
_VOCABULARY = re.compile(r"\b(audio|bos|cls|eos|eot|image|mask|pad|sep|start|stop|unk|video) token")
_IN_TEXT = re.compile(
    r"(?<=://)[^/\s]+(?=@)"  # The user and password of a URL.
    r"|\bhf_[A-Za-z0-9]{30,}"
    r"|(?P<name>(?:token|secret|password|api_?key|\bsig|signature)[\"']?\s*(?:=|(?<=[\"']):)\s*)"
    r"(?:\"[^\"]*\"|'[^']*'|[^\s&,;)]+)",
    re.IGNORECASE,
)


def _is_secret(name: object, value: object) -> bool:
    words = " ".join(_WORD.findall(str(name))).lower()
    if _ALWAYS_SECRET.search(words):
        return True
    is_token = words == "key" or (words.endswith("token") and not _VOCABULARY.search(words))
    return is_token and not isinstance(value, (int, float))


def without_secrets(value: Any, within: tuple[int, ...] = ()) -> object:
    """A copy made of dicts, lists, numbers and text."""
    if value is None or isinstance(value, (int, float)):
        return value
    if id(value) in within or len(within) == MAX_DEPTH:
        return "..."
    within = (*within, id(value))
    if (members := _members(value)) is not None:
        kept = ((name, member) for name, member in members if not _is_secret(name, member))
        return {name: without_secrets(member, within) for name, member in kept}
    if _is_collection(value):
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        return [without_secrets(item, within) for item in items]
    return _IN_TEXT.sub(lambda found: (found["name"] or "") + "***", _text(value))
