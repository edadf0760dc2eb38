"""How hard a prompt looks, from its words alone. It is a cheap guess, which escalation corrects."""

import re

from protocol.settings import Tier

_LONG_WORDS = 150
_SHORT_WORDS = 12
_READ_CHARACTERS = 4000


def _any_of(words: str) -> re.Pattern[str]:
    """Matches words by their beginnings. `_` stands for a space or a hyphen, and `$` for a word's end."""
    patterns = (word.replace("_", "[ -]?").replace("$", r"\b") for word in words.split())
    return re.compile(rf"\b(?:{'|'.join(patterns)})\w*")


_HARD = _any_of(r"""
    redesign design$ re_architect architect rewrit overhaul migrate$ migrating port$ monolith shard
    multi_tenan races?$ deadlock livelock concurren thread_safe lock_free atomic lineariz starv distributed
    consensus consisten idempoten exactly_once replica failover split_brain zero_downtime
    (?:without|no)_downtime security vulnerab audit$ threat exploit injection crypto encrypt sandbox privilege
    xss$ csrf$ ssrf$ leak corrupt segfault use_after_free undefined_behavio intermittent flaky nondeterminis
    heisenbug randomly sometimes occasional sporadic only_in_prod only_on under_load can.?t_reproduce
    root_cause no_idea_why backwards?_compat trade_offs?$ p99 latency throughput profil(?:e_it|ing) regress
    (?:whole|entire)_(?:code|repo|app|project|system|backend) every_(?:module|service) across_(?:all|the)
""")
_EASY = _any_of(r"""
    typo spelling misspel rename bump comments?$ docstring readme changelog licen[cs]e copyright gitignore
    format$ reformat lint prettier indent whitespace unused sort_the wording label$ placeholder colou?r title$
    version$ default_(?:port|value|timeout) console.log print_statement one_line just$ only_change todos?$
    run$ list$ show$ count$ grep$ where_(?:is|are|do) which$ what.?s$ what_(?:is|are|does) how_many
""")
_ORDINARY = _any_of(r"""
    add$ implement support$ build$ create$ write$ refactor extract$ convert$ handle$ validat endpoint feature
    tests$ bug$ crash broken fails?$ wrong$ doesn.?t$ should$ make$ paginat cach
""")
_AGREEING = re.compile(
    r"(?:yes|yeah|yep|ok|okay|sure|please|go|do|continue|proceed|carry|keep|next|and|also|now|then|same|thanks|"
    r"sounds|looks|lgtm|good|great|fine|that|it|the (?:first|second|last)|option|both|no|why|\d)\b"
)
_STILL_WRONG = re.compile(
    r"\b(?:still|again) (?:fail|broken|wrong|not|does|crash|get)|n.?t (?:work|fix|help)|same error"
)


def tier_of(prompt: str) -> tuple[Tier, str]:
    """Returns the tier that the prompt seems to need, and the reason."""
    text = re.sub(r"(?s)```.*?(```|$)", " ", prompt[:_READ_CHARACTERS].casefold())
    hard, easy, ordinary = (
        list(dict.fromkeys(pattern.findall(text))) for pattern in (_HARD, _EASY, _ORDINARY)
    )
    words = len(text.split())
    if len(hard) > len(easy) or len(hard) > 1:
        return "high", f"the prompt says {_quoted(hard)}"
    if words > _LONG_WORDS:
        return "high", "the prompt is long"
    if easy and len(easy) >= len(ordinary):
        return "low", f"the prompt says {_quoted(easy)}"
    if words <= _SHORT_WORDS and text.rstrip().endswith(("?", "？")) and not (ordinary or "why" in text):
        return "low", "it is a short question"
    return "medium", "nothing marks it as very easy or very hard"


def _quoted(words: list[str]) -> str:
    return ", ".join(f"“{word}”" for word in words[:3])


def is_a_follow_up(prompt: str) -> bool:
    """Tells whether the prompt makes no sense without the turn before it."""
    words = prompt[:_READ_CHARACTERS].casefold().split()
    return len(words) <= 3 or (len(words) <= _SHORT_WORDS and bool(_AGREEING.match(" ".join(words))))


def says_it_is_still_wrong(prompt: str) -> bool:
    return bool(_STILL_WRONG.search(prompt[:200].casefold()))
