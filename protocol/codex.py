"""The fixed parts of signing in to a ChatGPT subscription."""

import os

CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"
CALLBACK_PORT = 1455
REDIRECT = f"http://localhost:{CALLBACK_PORT}/auth/callback"
ORIGINATOR = "tinyharness"
# The server lists only the models that a client of this version can use. Plain Responses suits them all.
CLIENT_VERSION = "1.0.0"


def issuer() -> str:
    return os.environ.get("OPENAI_CODEX_AUTH_URL", "https://auth.openai.com").rstrip("/")
