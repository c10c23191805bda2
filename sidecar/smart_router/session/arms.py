"""Which arm a session is in. Hashes decide, so replicas agree without talking."""

import hashlib

from smart_router.protocol import Arm, Fraction, Mode, Wire


class Split(Wire):
    """How an app's traffic is divided."""

    mode: Mode = Mode.DISABLED
    route_fraction: Fraction = 0
    holdout_fraction: Fraction = 0.1

    @property
    def routed_share(self) -> float:
        """The share of all sessions that keeps the menus warm, or in shadow would."""
        if self.mode is Mode.SHADOW:
            return self.route_fraction or 1
        return self.route_fraction * (1 - self.holdout_fraction)

    def arm(self, root_session: str) -> Arm:
        # Two salts, so that raising one fraction moves no session across the other line.
        if uniform("enrol", root_session) >= self.route_fraction:
            return Arm.NONE
        return Arm.HOLDOUT if uniform("arm", root_session) < self.holdout_fraction else Arm.ROUTED


def uniform(salt: str, key: str) -> float:
    """A number in [0, 1) that depends only on its arguments."""
    digest = hashlib.sha256(f"{salt}:{key}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48
