"""The app's key. Without it, nobody who reads the history can test a guess at what was hashed."""

import hmac
import os
import secrets

from smart_router.protocol import SECRET_VARIABLE


def app_secret() -> str:
    """A sidecar that was given none makes its own."""
    return os.environ.get(SECRET_VARIABLE, "").strip() or secrets.token_hex()


def keyed_hash(secret: str, *parts: str) -> str:
    text = "\0".join(parts).encode(errors="replace")
    return hmac.digest(secret.encode(errors="replace"), text, "sha256").hex()[:16]
