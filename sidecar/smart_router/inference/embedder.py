"""Text to vectors."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Protocol

from smart_router.routing.arrays import Floats
from smart_router.routing.reading.message import EmbeddedMessage, read
from smart_router.routing.settings import EmbedderSettings


class Embedder(Protocol):
    @property
    def remote(self) -> bool:
        """Whether `embed` waits for a network rather than for the processor."""
        ...

    def embed(self, texts: Sequence[str], *, documents: bool = False) -> Floats:
        """One float32 unit row for each text. Tools are documents; messages are not."""
        ...

    def knows(self, text: str) -> bool:
        """False if the text is in a language that the model cannot read."""
        ...


def embed_messages(embedder: Embedder, texts: Sequence[str]) -> list[EmbeddedMessage]:
    """One call to the embedder, whose vectors every judge shares."""
    readings = [read(text) for text in texts]
    # Some embedders refuse an empty text.
    vectors = embedder.embed([text or "." for reading in readings for text in reading.passages])
    ends = accumulate(len(reading.passages) for reading in readings)
    return [
        EmbeddedMessage.of(
            text,
            reading,
            vectors[end - len(reading.passages) : end],
            embedder.knows(" ".join(reading.passages)),
        )
        for text, reading, end in zip(texts, readings, ends, strict=True)
    ]


def open_embedder(settings: EmbedderSettings, files: Mapping[str, bytes] | None = None) -> Embedder:
    """`files` is a local model that came inside an artifact."""
    if settings.provider == "gemini":
        from smart_router.inference.gemini import GeminiEmbedder

        return GeminiEmbedder(settings)

    from smart_router.inference.onnx import OnnxEmbedder, model_files

    return OnnxEmbedder(files or model_files(settings.model))
