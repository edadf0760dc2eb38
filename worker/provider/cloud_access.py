"""A program that prints the user's credentials for a cloud, as that cloud's own SDK finds them.

It runs outside the sandbox, which hides those credentials, and it is never given a prompt.
"""

import datetime
import os
import re
import sys
from typing import Any

import msgspec

from protocol.backends import CloudAccess


def aws() -> CloudAccess:
    import botocore.session

    session = botocore.session.get_session()
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    if not region:
        sys.exit("No AWS region is set. Set AWS_REGION, or give your profile one.")
    if "--region-only" in sys.argv:
        return CloudAccess(region)
    found = session.get_credentials()
    if found is None:
        sys.exit("No AWS credentials were found. Run `aws configure` or `aws sso login`, or set AWS_PROFILE.")
    frozen = found.get_frozen_credentials()
    return CloudAccess(region, key_id=frozen.access_key, secret=frozen.secret_key, token=frozen.token or "")


def google() -> CloudAccess:
    import google.auth
    import google.auth.transport.requests

    found: Any
    found, project = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    found.refresh(google.auth.transport.requests.Request())
    project = _variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT") or project
    if not project:
        sys.exit("No Google Cloud project is set. Set GOOGLE_CLOUD_PROJECT.")
    region = _variable("CLOUD_ML_REGION", "VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION") or "global"
    expires = found.expiry.replace(tzinfo=datetime.UTC).timestamp() if found.expiry else None
    return CloudAccess(region, project, token=found.token, expires=expires)


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def main() -> None:
    find, extra = {"aws": (aws, "bedrock"), "google": (google, "vertex")}[sys.argv[1]]
    try:
        access = find()
    except ImportError:
        sys.exit(f"Install TinyHarness with its `{extra}` extra, as in `pipx install --force '.[{extra}]'`.")
    except Exception as error:  # Each SDK has many kinds, and their messages say what to do.
        sys.exit(str(error) or type(error).__name__)
    # The region becomes part of a host's name.
    if not re.fullmatch(r"[a-z0-9-]+", access.region):
        sys.exit(f"{access.region!r} is not the name of a region.")
    sys.stdout.buffer.write(msgspec.json.encode(access))


if __name__ == "__main__":
    main()
