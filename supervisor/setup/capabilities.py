"""What probing has shown of a model, and scores for recommending one."""

import re

import msgspec

_BILLIONS = re.compile(r"(?i)(?<![\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)b(?![a-z])")
_BITS = re.compile(r"(?i)q(\d)|(\d+)-?bit|b?fp?(16)")
# Pairs of a memory size in GB, and the billions of parameters that suit a machine with less than that.
_IDEAL_SIZES = ((12, 4), (24, 9), (48, 16), (10**6, 40))


class Finding(msgspec.Struct, frozen=True):
    ok: bool = False
    detail: str = "not tried"


class Benchmark(msgspec.Struct, frozen=True, rename="camel"):
    warmup_ms: int
    first_token_ms: int
    total_ms: int
    tokens_per_second: float


class Capabilities(msgspec.Struct, frozen=True, rename="camel"):
    generated_at: str
    backend: str
    base_url: str
    model: str
    local: bool = False
    models: Finding = Finding()
    streaming: Finding = Finding()
    usage_chunks: Finding = Finding()
    tool_calls: Finding = Finding()
    inline_tool_json: Finding = Finding()
    warning: str | None = None
    benchmark: Benchmark | None = None

    @property
    def points(self) -> int:
        tools = 260 if self.tool_calls.ok else 150 * self.inline_tool_json.ok
        basics = 80 * self.models.ok + 320 * self.streaming.ok + 30 * self.usage_chunks.ok + 40 * self.local
        speed = 0
        if timed := self.benchmark:
            speed = min(round(timed.tokens_per_second), 250) + _latency_points(timed.first_token_ms)
        return basics + tools + speed + (-80 if self.warning else 30)


def _latency_points(first_token_ms: int) -> int:
    if first_token_ms <= 1500:
        return 90
    if first_token_ms <= 4000:
        return 45
    return -45 if first_token_ms >= 10_000 else 0


def size_in_billions(model: str) -> float | None:
    found = _BILLIONS.search(model)
    return int(found[1] or 1) * float(found[2]) if found else None


def fit(model: str, memory_gb: float) -> str:
    """Guesses from its name whether a model fits in memory. Without a precision, four bits are assumed."""
    if (billions := size_in_billions(model)) is None:
        return "unknown"
    bits = next((int(group) for found in _BITS.finditer(model) for group in found.groups() if group), 4)
    share = (billions * bits / 8 * 1.2 + 1) / memory_gb
    if share > 0.8:
        return "too large"
    return "tight" if share > 0.6 else "fits"


def suitability(model: str, memory_gb: float, *, installed: bool, probed: Capabilities | None) -> float:
    ideal = next(size for below, size in _IDEAL_SIZES if memory_gb < below)
    billions = size_in_billions(model) or ideal / 2
    by_fit = {"fits": 300, "unknown": 150, "tight": 100, "too large": -1000}[fit(model, memory_gb)]
    return (
        by_fit
        + 100 * min(billions / ideal, ideal / billions)
        + 200 * installed
        + (probed.points / 4 if probed else 0)
    )
