from smart_router.errors import InputError
from smart_router_operator.cli.options import AppName, AsJson, HistoryFiles, Namespace, ScoreName
from smart_router_operator.printing import print_json, print_text


def command(
    name: AppName,
    history: HistoryFiles,
    score: ScoreName = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Put past sessions into an app's store, for training.

    It stores each session's opening message, the names of the tools it called and its token
    counts. Later messages are stored only if the app's Holdout has `history.text: turns`.
    Arguments are never stored.

    \b
    Example:
      smart-router push support --history logs/
    """
    from datetime import UTC, datetime

    from smart_router.storage.redaction import compile_pattern
    from smart_router_operator.history.readers.files.locations import shown
    from smart_router_operator.history.readers.history import History
    from smart_router_operator.store.access import connect
    from smart_router_operator.store.transfer import push

    gathered = History()
    for location in history:
        gathered.read(location, score=score)
    rollout, store = connect(name, namespace)
    patterns = list(map(compile_pattern, rollout.redact))
    # A stray outcome's session may be in the store.
    sessions = gathered.sessions(keep_stray_outcomes=True, patterns=patterns)
    if not sessions:
        raise InputError(f"{', '.join(map(shown, history))}: no sessions to push")
    pushed = push(sessions, rollout, store, datetime.now(UTC))
    if as_json:
        print_json(pushed)
        return
    repeated = f" ({pushed.already_stored:,} were there already)" if pushed.already_stored else ""
    messages = "users' messages" if rollout.history_text == "turns" else "opening messages"
    if pushed.outcomes:
        print_text(f"Stored {pushed.outcomes:,} outcomes for sessions that these files lack.")
    print_text(
        f"Stored {pushed.sessions:,} sessions, with their {messages}, "
        f"for {pushed.namespace}/{pushed.app}{repeated}.\n"
        "To train on them now, annotate the RouterGeneration that you applied:\n"
        f"  kubectl annotate -n {pushed.namespace} routergeneration {pushed.app} "
        'smartrouter.dev/retrain="$(date +%s)" --overwrite'
    )
