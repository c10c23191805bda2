"""The app's key, for the hashes that are stored."""

import os
import secrets

from smart_router.protocol import SECRET_VARIABLE


def app_secret() -> str:
    """A sidecar that was given none makes its own."""
    return os.environ.get(SECRET_VARIABLE, "").strip() or secrets.token_hex()
