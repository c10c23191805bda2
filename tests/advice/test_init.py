import base64
import hashlib
import json

import pytest
import yaml

from smart_router.protocol import Tool
from smart_router_operator.history.readers import read_catalog
from tests.advice.samples import catalog_text, sized_tools
from tests.support.cli import run

ANNOTATION_LIMIT = 262_144


def init(project, tools, *words):
    project("tools.json", catalog_text(tools))
    result = run("init", *words, "--catalog", "tools.json")
    assert result.code == 0, result.err
    return result, {each["kind"]: each for each in yaml.safe_load_all(result.out)}


def test_the_three_manifests_and_the_next_steps(project):
    tools = [Tool(name="odd", description='a: {b} #c\n---\n"d" \x85 größe 🙂'), *sized_tools(3)]
    result, objects = init(project, tools, "support", "-n", "shop")
    assert list(objects) == ["ConfigMap", "RouterGeneration", "Holdout"]
    assert {each["metadata"]["namespace"] for each in objects.values()} == {"shop"}
    source = objects["RouterGeneration"]["spec"]["catalog"]["configMap"]
    assert source["name"] == objects["ConfigMap"]["metadata"]["name"]
    assert read_catalog(project("back.json", objects["ConfigMap"]["data"][source["key"]])) == tools
    holdout = objects["Holdout"]["spec"]
    assert (holdout["mode"], holdout["history"]["text"]) == ("shadow", "turns")
    assert (holdout["topUp"], holdout["recovery"]) == ("append", {"enabled": True})
    assert 'smartrouter.dev/proxy: "openai=https://api.openai.com/v1"' in result.err
    for said in ("will be stored", 'smartrouter.dev/app: "support"', "[SmartRouterPlugin()]"):
        assert said in result.err
    as_json = run("init", "support", "-n", "shop", "--catalog", "tools.json", "--json").json
    assert as_json["items"] == list(objects.values())


@pytest.mark.parametrize("name", ["y", "no", "1e3"])
def test_a_name_that_yaml_would_misread_is_quoted(project, name):
    result, _ = init(project, sized_tools(3), name)
    assert f'app: "{name}"' in result.out


@pytest.mark.parametrize("name", ["Support", "my_agent", "a-", "a" * 64, "a\nb: c"])
def test_a_name_that_kubernetes_would_refuse(name):
    result = run("init", name, "--catalog", "tools.json")
    assert (result.code, result.out) == (2, "")
    assert "lower-case" in result.err


def test_a_large_catalogue_is_compressed_to_fit_kubectl_apply(project):
    tools = sized_tools(1000)
    _, objects = init(project, tools, "big")
    assert len(json.dumps(objects["ConfigMap"])) < ANNOTATION_LIMIT
    key = objects["RouterGeneration"]["spec"]["catalog"]["configMap"]["key"]
    file = project(key, "")
    file.write_bytes(base64.b64decode(objects["ConfigMap"]["binaryData"][key]))
    assert read_catalog(file) == tools


def test_one_too_large_even_so_is_left_to_the_sidecars(project):
    noise = [hashlib.shake_128(b"%d" % number).hexdigest(250) for number in range(1000)]
    tools = [Tool(name=f"t{number}", description=text) for number, text in enumerate(noise)]
    result, objects = init(project, tools, "huge")
    assert list(objects) == ["RouterGeneration", "Holdout"]
    assert objects["RouterGeneration"]["spec"] == {"app": "huge"}
    assert "sidecars record" in result.err
