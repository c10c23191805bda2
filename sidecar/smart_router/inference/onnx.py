"""Local sentence models in ONNX form. Run as a module, it downloads the default one."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

from smart_router.errors import InputError
from smart_router.routing.arrays import Floats, unit
from smart_router.routing.reading.text import is_english
from smart_router.routing.settings import DEFAULT_LOCAL_MODEL

_MODEL, _TOKENIZER, _POOLING = "model.onnx", "tokenizer.json", "pooling.json"
# Where a repository or a folder may keep each file, the preferred place first.
_PLACES = {
    _MODEL: ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"),
    _TOKENIZER: ("tokenizer.json", "onnx/tokenizer.json"),
    _POOLING: ("1_Pooling/config.json",),
}
_MAX_TOKENS = 128  # what sentence models are trained on; time grows in step with it
_MANY_TEXTS = 16  # a catalogue or a history; never one message's clauses
_THREADS_FOR_MANY = 2
_MULTILINGUAL_VOCABULARY = 60_000
_REMEMBERED_WORDS = 4096


class OnnxEmbedder:
    remote = False

    def __init__(self, files: Mapping[str, bytes]) -> None:
        options = onnxruntime.SessionOptions()
        # A sidecar shares its pod's cores, and idle worker threads would spin on them.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            files[_MODEL], options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self._first_token = json.loads(files.get(_POOLING, b"{}")).get("pooling_mode_cls_token")
        tokenizer = Tokenizer.from_str(files[_TOKENIZER].decode())
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._is_in_vocabulary = lru_cache(_REMEMBERED_WORDS)(self._look_up)

    def embed(self, texts: Sequence[str], *, documents: bool = False) -> Floats:
        # One at a time: on a CPU a batch is no faster, and a quantised model would let a text's
        # batch-mates change its vector.
        if len(texts) < _MANY_TEXTS:
            return unit(np.array([self._embed_one(text) for text in texts], np.float32))
        with ThreadPoolExecutor(_THREADS_FOR_MANY) as pool:
            return unit(np.array(list(pool.map(self._embed_one, texts)), np.float32))

    def knows(self, text: str) -> bool:
        if self._tokenizer.get_vocab_size() >= _MULTILINGUAL_VOCABULARY:
            return True
        return is_english(text, self._is_in_vocabulary)

    def _look_up(self, word: str) -> bool:
        return len(self._tokenizer.encode(word, add_special_tokens=False)) == 1

    def _embed_one(self, text: str) -> Floats:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        output: Floats = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        if output.ndim == 1:  # the model pools by itself
            return output
        pooled: Floats = output[0] if self._first_token else output.sum(axis=0)
        return pooled


def model_files(model: str | None) -> dict[str, bytes]:
    """Reads a model from a folder, or by name from the Hugging Face cache or hub."""
    model = model or DEFAULT_LOCAL_MODEL
    if Path(model).is_dir():
        found = _find(lambda place: path if (path := Path(model, place)).is_file() else None)
        problem = "has none of"
    else:
        found = _from_hub(model)
        problem = "is not a folder, and Hugging Face is out of reach or has none of"
    if missing := [name for name in (_MODEL, _TOKENIZER) if name not in found]:
        raise InputError(f"the embedder {model} {problem} {', '.join(_PLACES[missing[0]])}")
    return {name: path.read_bytes() for name, path in found.items()}


def _find(locate: Callable[[str], Path | None]) -> dict[str, Path]:
    paths = {name: next(filter(None, map(locate, at)), None) for name, at in _PLACES.items()}
    return {name: path for name, path in paths.items() if path}


def _from_hub(model: str) -> dict[str, Path]:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    def cached(place: str) -> Path | None:
        path = try_to_load_from_cache(model, place)
        return Path(path) if isinstance(path, str) else None

    def downloaded(place: str) -> Path | None:
        try:
            return Path(hf_hub_download(model, place))
        except errors.EntryNotFoundError:
            # The client reports a mirror's plain 404 as it does a hub that it cannot reach.
            return None

    try:
        # The cache first, so that a pod with the model baked in never calls out.
        found = _find(cached)
        return found if {_MODEL, _TOKENIZER} <= found.keys() else _find(downloaded)
    except (OSError, errors.HFValidationError) as error:
        raise InputError(
            f"the embedder {model} is not a folder, and could not be downloaded from "
            f"Hugging Face: {str(error).splitlines()[0]}"
        ) from error


if __name__ == "__main__":
    model_files(None)
