"""How servers word their errors. Few send a code, so the words are all that there is to go by."""

import re

from protocol.backends import Account
from protocol.jobs import Fault


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.ASCII)


_TOO_LONG = _any_of(
    r"maximum (context|prompt|input|model) (length|limit)",  # OpenAI, vLLM, OpenRouter, Mistral, xAI
    r"context.?(length|window|size|limit).{0,20}exceed",  # OpenAI's code, llama.cpp, LiteLLM, MiniMax
    r"exceed\w* .{0,30}context (length|window|size|limit)",  # Ollama, llama.cpp, Responses, Anthropic
    r"(greater|longer|larger) than .{0,30}context",  # LM Studio, Together, SGLang
    r"context (length|size) of only|configured context size|context (the )?overflow",  # LM Studio
    r"(prompt|input|conversation) (is )?too (long|large)",  # Anthropic, Bedrock, Z.AI, Fireworks
    r"prompt exceeds max",  # Z.AI
    r"request_too_large|(request|payload|entity) too large|body exceeds \d+ bytes",
    r"exceeds the maximum number of tokens|input token count.{0,40}exceeds",  # Gemini
    r"exceeded model token limit|token limit exceeded|too many (input )?tokens",  # Kimi, Cohere
    r"reduce the length of the (messages|prompt)",  # Groq, Cerebras
    r"maximum allowed input length|input tokens exceed|prompt token count of \d+ exceeds",
    r"range of input length should be",  # Alibaba
    r"`inputs` tokens \+ `max_new_tokens`|`inputs` must have less than",  # Text Generation Inference
)
_IMAGES = r"(image|\bvision|multi-?modal)"
ABOUT_ONE_IMAGE = _any_of(
    r"\b(gif|webp|png|jpe?g|svg|bmp|tiff?|heic|avif|animated|mime|pixels?|resolution|dimensions?)\b",
    r"image (format|type|size|mode)|(larger|smaller|more) than|\b(multiple|several) images",
)
FAULTS: dict[Fault, re.Pattern[str]] = {
    "needs_responses": _any_of(r"(use|only supported in) /?v1/responses"),
    "overflow": _TOO_LONG,
    "max_tokens_field": _any_of(
        r"unsupported.parameter.{0,60}\bmax_(completion_)?tokens",
        r"\bmax_(completion_)?tokens.{0,60}(unsupported.parameter|is not supported|extra.forbidden)",
    ),
    "max_tokens": _any_of(r"max_?(completion_|output_?)?tokens.{0,60}(>|too large|at most|less than|range)"),
    "no_images": _any_of(
        rf"(does not|doesn't|do not|cannot) (support|accept) {_IMAGES}\w*(?! ?(format|type|size|with))\b",
        rf"{_IMAGES}\w*( input| content)?s? (is |are )?(not|only) supported",
        rf"not a {_IMAGES} model|no endpoints found that support image|unknown variant `image_url`",
        r"missing data required for image input|has no (vision|image input)",
    ),
    "bad_image": _any_of(rf"{_IMAGES}|inline_?data"),
    "signature": _any_of(r"signature|encrypted.content|`?(redacted_)?thinking`? blocks?|block.binding"),
}
"""The first pattern that matches decides the fault."""
LIMITS: dict[Fault, re.Pattern[str]] = {
    "overflow": re.compile(
        r'(?:"n_ctx": ?|maximum (?:context|prompt) length is |tokens > |token limit: |length of only '
        r"|tokens allowed \(|model's context length \(|while limit is )(\d[\d,]{2,10}\d)\b",
        re.ASCII,
    ),
    "max_tokens": re.compile(
        r"(?:\d > |at most |less than or equal to `?|range .{0,30}\[1, ?)(\d{3,9})\b", re.ASCII
    ),
}
REJECTED_CALL = _any_of(
    r"tool_use_failed|tool call validation failed|(error parsing|failed to parse) tool call(?! arg)"
)
OUT_OF_CREDIT = _any_of(
    r"insufficient.(quota|balance|credits?)|credit balance is too low",
    r"usage_limit_reached|exceeded_current_quota",
)
OVER_THE_ALLOWANCE = _any_of(r"request too large for")
ABOUT_A_SCHEMA = _any_of(r"schema|parameters|function_?declarations|\btools[.\[]\d")
ABOUT_SOME_SCHEMA = _any_of(r"schema|grammar|function_?declarations")
"""Matches an error that casts suspicion on the tool schemas without naming a tool."""
PLACE_OF_A_TOOL = re.compile(r"(?:\btools(?!\[0\]\.function_?[dD])|eclarations)[.\[](\d{1,4})", re.ASCII)
DELAY = re.compile(
    r'(?:(?:try again|retry) (?:in|after) |"retryDelay": ?")'
    r"((?:\d{1,9}(?:\.\d{1,12})? ?(?:ms|milli[a-z]*|s[a-z]*|m[a-z]*|h[a-z]*) ?){1,3})",
    re.IGNORECASE | re.ASCII,
)
STATUS_OF_KIND = {
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "validationException"), 400),
    **dict.fromkeys(("invalid_api_key", "authentication_error"), 401),
    **dict.fromkeys(("permission_error", "accessDeniedException"), 403),
    "not_found_error": 404,
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "throttlingException"), 429),
    **dict.fromkeys(("overloaded_error", "server_is_overloaded"), 529),
}
"""The HTTP status for each kind of error that arrives inside a stream."""
STATUS_OF_MINIMAX_CODE = {1002: 429, 1004: 401, 1008: 402, 1026: 400, 1027: 400, 2013: 400, 2049: 401}
SIGN_IN_AGAIN: dict[Account, str] = {
    "chatgpt": "Sign in again with `tinyharness login`.",
    "aws": "Check your AWS credentials, and that this model is enabled in your region.",
    "google": "Run `gcloud auth application-default login`, and check that this model is enabled.",
}
