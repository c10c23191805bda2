"""Makes the demo repeat itself.

A session's arm, and whether training holds it out, depend on the id of its first event. ADK draws
that id at random.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from uuid import NAMESPACE_OID, uuid5

from google.adk.platform.uuid import set_id_provider

_numbers: defaultdict[str, Iterator[int]] = defaultdict(count)  # by session


def use_repeatable_ids(session: str) -> None:
    """For the rest of the current task."""
    set_id_provider(lambda: str(uuid5(NAMESPACE_OID, f"{session}/{next(_numbers[session])}")))
