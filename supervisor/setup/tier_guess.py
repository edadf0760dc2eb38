"""Guessing from their names which of a server's models are weaker and stronger than a chosen one."""

import re
from collections.abc import Iterable

from protocol.settings import Tier

_NO_CODER = re.compile(
    r"embed|rerank|whisper|tts|audio|image|dall|moderation|realtime|transcribe|guard|search"
)
# As billions of parameters, roughly.
_WORDS = {
    "nano": 3,
    "lite": 5,
    "haiku": 10,
    "mini": 10,
    "small": 20,
    "flash": 20,
    "medium": 100,
    "sonnet": 200,
}
_WORDS |= {"large": 400, "pro": 600, "max": 800, "opus": 1000}
_UNMARKED = 200


def _size(name: str) -> float:
    if counted := re.search(r"(?<![a-z\d.])(\d{1,4}(?:\.\d+)?)([bm])\b", name):
        return float(counted[1]) / (1000 if counted[2] == "m" else 1)
    return min((_WORDS[word] for word in re.findall(r"[a-z]+", name) if word in _WORDS), default=_UNMARKED)


def propose(models: Iterable[str], chosen: str) -> dict[Tier, str]:
    """On each side, the one whose name is most like the chosen one's, and of those the largest."""
    sizes = {each: _size(each.lower()) for each in (*models, chosen) if not _NO_CODER.search(each.lower())}
    own = set(re.findall(r"[a-z]+|[\d.]+", chosen.lower()))

    def merit(name: str) -> tuple[int, float, int]:
        return len(own.intersection(re.findall(r"[a-z]+|[\d.]+", name.lower()))), sizes[name], -len(name)

    size = sizes.get(chosen, _UNMARKED)
    weaker = max((each for each in sizes if sizes[each] < size), key=merit, default=None)
    stronger = max((each for each in sizes if sizes[each] > size), key=merit, default=None)
    if not (weaker or stronger):
        return {}
    return {"low": weaker or chosen, "medium": chosen, "high": stronger or chosen}
