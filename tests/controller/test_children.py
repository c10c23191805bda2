import json
from dataclasses import replace

from smart_router.providers.pricing import price_for
from smart_router.routing.settings import MenuSettings
from smart_router.storage.store import StoreAddress
from smart_router_operator.api.orders import Order, RetrainOrder, TrainOrder, WatchdogOrder
from smart_router_operator.kube.requests import Kind
from tests.controller.world import order_of


def cron_template(world, name):
    return world.api.all(Kind.CRON_JOB)[name]["spec"]["jobTemplate"]


def test_every_kind_of_source_reaches_the_job(world):
    world.apply(
        catalog={"volume": {"claimName": "data", "path": "/sgd/tools.json"}},
        history=[
            {"volume": {"claimName": "data", "path": "sgd"}},
            {"configMap": {"name": "past", "key": "h.jsonl"}},
            {"recorded": {"days": 7}},
            {"uri": "gs://bucket/logs/"},
            {"bigQuery": {"project": "p", "dataset": "d", "agents": ["root"]}},
        ],
    )
    job = world.training()["support"]
    order, pod = TrainOrder.model_validate(order_of(job)), job["spec"]["template"]["spec"]
    folder, file, recorded, uri, table = order.history

    assert (order.catalog.path, folder.mounted.path) == (
        "/inputs/input-0/sgd/tools.json",
        "/inputs/input-0/sgd",
    )
    assert (file.mounted.path, file.mounted.label) == ("/inputs/input-1/h.jsonl", "past/h.jsonl")
    assert (recorded.recorded_days, uri.uri) == (7, "gs://bucket/logs/")
    assert (table.big_query.table, table.big_query.agents) == ("agent_events", ["root"])
    assert pod["volumes"][2:] == [
        {"name": "input-0", "persistentVolumeClaim": {"claimName": "data", "readOnly": True}},
        {"name": "input-1", "configMap": {"name": "past"}},
    ]
    mounts = {each["name"] for each in pod["containers"][0]["volumeMounts"]}
    assert mounts == {each["name"] for each in pod["volumes"]}


def test_the_holdouts_settings_reach_the_sidecars_and_every_job(world):
    limits = {"maxMissRate": 0.2, "settleSeconds": 5}
    settings = {"history": {"redact": [r"EMP-\d+$"]}, "rehearsal": {"usdPerDay": 2}}
    world.holdout(keepCache=False, watchdog=limits, **settings)
    world.apply()
    rollout = world.rollout
    assert (rollout.keep_cache, rollout.rehearse_usd_per_day) == (False, 2)
    assert rollout.redact == [r"EMP-\d+$"]
    watchdog = order_of(cron_template(world, "support-watchdog"))
    assert limits.items() <= watchdog.items()
    for order in (watchdog, order_of(world.training()["support"])):
        assert Order.model_validate(order).rollout == rollout


def test_every_menu_setting_reaches_training_and_the_check(world):
    menus = {field.alias: 1 for field in MenuSettings.model_fields.values()}
    world.apply(menus=menus)
    for job in (world.training()["support"], cron_template(world, "support-retrain")):
        assert order_of(job)["model"]["menus"] == menus


def test_every_job_has_a_deadline_no_api_token_no_mesh_and_the_pull_secrets(world):
    world.installation = replace(world.installation, pull_secrets=("registry",))
    world.holdout()
    world.apply()
    scheduled = [cron_template(world, name) for name in ("support-watchdog", "support-retrain")]
    for job in (world.training()["support"], *scheduled):
        template = job["spec"]["template"]
        assert job["spec"]["activeDeadlineSeconds"] == 3600
        assert template["spec"]["automountServiceAccountToken"] is False
        assert template["spec"]["imagePullSecrets"] == [{"name": "registry"}]
        assert template["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
        assert template["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"
        assert (
            "smartrouter.dev/app" not in template["metadata"]["labels"]
        )  # or it would be injected


def test_job_settings_reach_the_pod(world):
    key = {"name": "GEMINI_API_KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    settings = {"serviceAccountName": "trainer", "tolerations": [{"operator": "Exists"}]}
    world.apply(job=settings | {"env": [key], "resources": {"limits": {"cpu": 4}}})
    pod = world.training()["support"]["spec"]["template"]["spec"]
    assert settings.items() <= pod.items()
    assert pod["containers"][0]["env"][1:] == [key]
    assert pod["containers"][0]["resources"]["limits"] == {"cpu": 4}


def test_the_kubelet_finds_nothing_to_expand_in_an_order(world):
    world.holdout(neverPrune=["$(GEMINI_API_KEY)", "a$$b"])
    (container,) = cron_template(world, "support-watchdog")["spec"]["template"]["spec"][
        "containers"
    ]
    text = container["env"][0]["value"]
    assert "$" not in text
    assert json.loads(text)["rollout"]["neverPrune"] == ["$(GEMINI_API_KEY)", "a$$b"]


def test_the_cron_jobs_follow_their_settings_and_the_live_generation(second):
    second.holdout(
        watchdog={"maxMissRate": 0.2, "schedule": "@hourly"}, history={"retentionDays": 9}
    )
    second.apply(retrain={"maxAgeDays": 3})
    watchdog = WatchdogOrder.model_validate(order_of(cron_template(second, "support-watchdog")))
    retrain = RetrainOrder.model_validate(order_of(cron_template(second, "support-retrain")))

    assert (watchdog.max_miss_rate, watchdog.retention_days, watchdog.recorded_days) == (0.2, 9, 9)
    assert (retrain.max_age_days, retrain.rollout.generation.name) == (3, "support-2")
    assert retrain.promoted_at is not None
    assert second.api.all(Kind.CRON_JOB)["support-watchdog"]["spec"]["schedule"] == "@hourly"


def test_a_price_override_stays_partial(world):
    world.holdout(pricing={"gemini-3": {"cachedRatio": 0.25}})
    price = price_for("gemini-3", world.rollout.pricing)
    assert price == price_for("gemini-3").model_copy(update={"cached_ratio": 0.25})


def test_a_new_ca_reaches_the_rollout(live):
    store = StoreAddress(url="https://store.system.svc", ca="NEW")
    live.installation = replace(live.installation, store=store)
    live.reconcile()
    assert live.rollout.store == store


def test_the_prices_the_top_up_and_the_limits_reach_every_job(world):
    pricing = {"own-model": {"input": 2.5}}
    world.holdout(pricing=pricing, topUp="lean", watchdog={"maxOutcomeDrop": 0.05})
    world.apply()
    scheduled = [cron_template(world, name) for name in ("support-watchdog", "support-retrain")]
    for job in (world.training()["support"], *scheduled):
        rollout = order_of(job)["rollout"]
        assert (rollout["pricing"], rollout["topUp"]) == (pricing, "lean")
    assert order_of(scheduled[0])["maxOutcomeDrop"] == 0.05


def test_the_treatment_reaches_the_sidecars_and_each_change_starts_an_epoch(world):
    world.holdout(history={"text": "turns"})
    usual = world.rollout
    assert (usual.top_up, usual.recovery, usual.keep_cache) == ("append", True, True)
    assert usual.history_text == "turns"
    epochs, off = {usual.epoch("a")}, {"enabled": False}
    for change in ({"keepCache": False}, {"recovery": off}, {"topUp": "lean", "recovery": off}):
        world.holdout(**change)
        epochs.add(world.rollout.epoch("a"))
    assert len(epochs) == 4
    assert world.rollout.recovery  # lean always has it


def test_a_session_databases_url_reaches_the_job_as_a_file(world):
    world.apply(history=[{"sessionDatabase": {"secretName": "sessions"}}])
    job = world.training()["support"]
    (source,) = TrainOrder.model_validate(order_of(job)).history
    assert (source.database.path, source.database.label) == ("/inputs/input-0/url", "sessions/url")
    volume = job["spec"]["template"]["spec"]["volumes"][-1]
    assert volume == {"name": "input-0", "secret": {"secretName": "sessions"}}
