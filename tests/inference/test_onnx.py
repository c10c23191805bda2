import shutil
from pathlib import Path

import numpy as np
import pytest

from smart_router.errors import InputError
from smart_router.inference.engine import Engine
from smart_router.inference.onnx import model_files
from smart_router.routing.settings import EmbedderSettings, ModelSettings
from smart_router.storage.artifact import decode, encode
from smart_router_operator.training.trainer import untrained
from tests.support import routers, shop


def test_texts_that_mean_the_same_lie_close():
    texts = ["where is my parcel", "track a package", "reset the password"]
    vectors = routers.embedder().embed(texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2


def test_a_texts_vector_does_not_depend_on_its_company():
    texts = [f"order {'very ' * number}late" for number in range(40)]
    alone = np.vstack([routers.embedder().embed([text]) for text in texts])
    assert routers.embedder().embed(texts) == pytest.approx(alone, abs=1e-6)


def test_a_text_longer_than_the_model_reads_is_cut():
    assert routers.embedder().embed(["word " * 5000]).shape == (1, 384)


@pytest.mark.parametrize(
    "text",
    [
        "refund order ORD-99213-XQ for qzx@example.com",
        "book a flight from Ouagadougou to Thiruvananthapuram",
        "open src/lib/xyzzy_qux.py and fix the bug",
    ],
)
def test_names_and_ids_do_not_make_english_foreign(text):
    assert routers.embedder().knows(text)


def test_a_model_from_a_folder_travels_with_the_artifact(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name, data in model_files(None).items():
        (folder / name).write_bytes(data)
    settings = ModelSettings(embedder=EmbedderSettings(model=str(folder)))
    data = encode(untrained(shop.tools(["order", "coupon"]), settings))
    shutil.rmtree(folder)
    engine = Engine(decode(data))
    assert (
        engine.search(engine.index(engine.artifact.tools), "cancel my order")[0] == "cancel_order"
    )


def test_a_folder_without_a_model_says_what_it_looked_for(tmp_path):
    with pytest.raises(InputError, match=r"has none of .*model\.onnx"):
        model_files(str(tmp_path))


def test_it_tells_other_languages_from_english():
    """foreign.txt is model-written. A short text that is mostly English words may pass."""
    foreign = (Path(__file__).parent / "foreign.txt").read_text(encoding="utf-8").splitlines()
    english = [each.opening for each in shop.sessions(100)]
    english += ["tracking for O-1001 pls", "Email Wojciech Szczęsny the Q3 report", "4711"]
    knows = routers.embedder().knows
    assert list(filter(knows, foreign)) == ["Was ist der Status von Ticket 4711?"]
    assert all(map(knows, english))
