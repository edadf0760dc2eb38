"""The fixed parts of signing in to a ChatGPT subscription."""

import os

CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"
CALLBACK_PORT = 1455
REDIRECT = f"http://localhost:{CALLBACK_PORT}/auth/callback"
ORIGINATOR = "tinyharness"
# This backend has no listing.
MODELS = ("gpt-5.5", "gpt-5.4", "gpt-5.4-mini", "gpt-5.3-codex-spark")


def issuer() -> str:
    return os.environ.get("OPENAI_CODEX_AUTH_URL", "https://auth.openai.com").rstrip("/")
