"""Guessing from their names which of a server's models are weaker and stronger than a chosen one."""

import re
from collections.abc import Iterable

from protocol.settings import Tier

_NO_CODER = re.compile(
    r"embed|rerank|whisper|tts|audio|image|dall|moderation|realtime|transcribe|guard|search"
)
# The rough size, in billions of parameters, that a word in a model's name suggests.
_SIZE_OF_WORD = {
    "nano": 3,
    "lite": 5,
    "haiku": 10,
    "mini": 10,
    "small": 20,
    "flash": 20,
    "medium": 100,
    "sonnet": 200,
    "large": 400,
    "pro": 600,
    "max": 800,
    "opus": 1000,
}
_DEFAULT_SIZE = 200


def _size(name: str) -> float:
    if counted := re.search(r"(?<![a-z\d.])(\d{1,4}(?:\.\d+)?)([bm])\b", name):
        return float(counted[1]) / (1000 if counted[2] == "m" else 1)
    return min(
        (_SIZE_OF_WORD[word] for word in re.findall(r"[a-z]+", name) if word in _SIZE_OF_WORD),
        default=_DEFAULT_SIZE,
    )


def propose(models: Iterable[str], chosen: str) -> dict[Tier, str]:
    """Picks a weaker and a stronger model: the one named most like the chosen one, and then the largest."""
    sizes = {name: _size(name.lower()) for name in (*models, chosen) if not _NO_CODER.search(name.lower())}
    chosen_words = set(re.findall(r"[a-z]+|[\d.]+", chosen.lower()))

    def rank(name: str) -> tuple[int, float, int]:
        return (
            len(chosen_words.intersection(re.findall(r"[a-z]+|[\d.]+", name.lower()))),
            sizes[name],
            -len(name),
        )

    size = sizes.get(chosen, _DEFAULT_SIZE)
    weaker = max((name for name in sizes if sizes[name] < size), key=rank, default=None)
    stronger = max((name for name in sizes if sizes[name] > size), key=rank, default=None)
    if not (weaker or stronger):
        return {}
    return {"low": weaker or chosen, "medium": chosen, "high": stronger or chosen}
