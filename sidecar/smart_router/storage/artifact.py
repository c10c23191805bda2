"""The artifact: a zip of one JSON manifest and plain arrays. It holds no pickle and no message.

The same router always gives the same bytes, so its SHA-256 can be its address.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from smart_router.errors import InputError
from smart_router.limits import MAX_ARTIFACT_BYTES, MIB
from smart_router.protocol import Tool, TopUp
from smart_router.routing.arrays import Floats
from smart_router.routing.choosing.lean import Audiences, LeanPlan
from smart_router.routing.choosing.options import Pool
from smart_router.routing.cost import SessionShape
from smart_router.routing.model import AgentModel, Plan
from smart_router.routing.scoring.forecast import Foresight, Weights
from smart_router.routing.scoring.judges import Booster, Linear, Trees
from smart_router.routing.scoring.memory import Memory
from smart_router.routing.scoring.precedents import Precedents
from smart_router.routing.scoring.scorer import Learned
from smart_router.routing.settings import ModelSettings
from smart_router.storage.report import Report

ARTIFACT_FILE = "artifact.zip"
FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_EMBEDDER = "embedder/"

_Json = dict[str, Any]


@dataclass(frozen=True)
class Artifact:
    settings: ModelSettings  # which name the embedder
    tools: list[Tool]  # the union of the agents'
    vectors: Floats  # of the tools, so that a sidecar need not embed them again
    agents: Mapping[str, AgentModel | None] = field(default_factory=dict)  # None: too few sessions
    report: Report = field(default_factory=Report)
    embedder_files: Mapping[str, bytes] = field(default_factory=dict)  # unless the image has it

    @property
    def trained(self) -> bool:
        return any(self.agents.values())

    def tools_of(self, agent: str) -> list[Tool]:
        """The tools that an agent was trained with, or all of them."""
        model = self.agents.get(agent)
        own = set(model.tools) if model else None
        return [tool for tool in self.tools if own is None or tool.name in own]


def encode(artifact: Artifact) -> bytes:
    members = {_EMBEDDER + name: data for name, data in artifact.embedder_files.items()}

    def stored(array: np.ndarray[Any, Any]) -> _Json:
        name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"array": name}

    def plain(value: Any) -> object:
        if isinstance(value, np.ndarray):
            return stored(value)
        if isinstance(value, SessionShape | Linear):
            return value.model_dump()
        return {part.name: getattr(value, part.name) for part in fields(value)}

    manifest: _Json = {
        "format": FORMAT_VERSION,
        "settings": artifact.settings.model_dump(),
        "report": artifact.report.model_dump(),
        "vectors": artifact.vectors,
        "agents": dict(artifact.agents),
        "tools": [tool.model_dump(exclude_none=True) for tool in artifact.tools],
    }
    members[_MANIFEST] = json.dumps(manifest, default=plain).encode()
    if sum(map(len, members.values())) > MAX_ARTIFACT_BYTES:
        raise InputError(_too_large())
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date. Deflate gains nothing on vectors.
            method = zipfile.ZIP_DEFLATED if name == _MANIFEST else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return packed.getvalue()


def decode(data: bytes) -> Artifact:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARTIFACT_BYTES:
                raise InputError(_too_large())
            return _Reader(archive).artifact()
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"the artifact is corrupt: {str(error).splitlines()[0]}") from error


def save(artifact: Artifact, folder: Path) -> str:
    """Returns the SHA-256."""
    data = encode(artifact)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{ARTIFACT_FILE}.new"  # an interrupted write leaves the old one whole
    draft.write_bytes(data)
    draft.replace(folder / ARTIFACT_FILE)
    return hashlib.sha256(data).hexdigest()


def read(folder: Path) -> bytes:
    """Takes the folder that `save` wrote, or the file in it."""
    path = folder / ARTIFACT_FILE if folder.is_dir() else folder
    if not path.is_file():
        raise InputError(f"no artifact at {path}; `smart-router train --out` writes one")
    if path.stat().st_size > MAX_ARTIFACT_BYTES:
        raise InputError(_too_large())
    return path.read_bytes()


def _too_large() -> str:
    return f"the artifact is over the limit of {MAX_ARTIFACT_BYTES // MIB} MiB"


@dataclass(frozen=True)
class _Reader:
    archive: zipfile.ZipFile

    def artifact(self) -> Artifact:
        manifest = json.loads(self.archive.read(_MANIFEST))
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"the artifact has format {manifest['format']} and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Smart Router, or train again with this release"
            )
        return Artifact(
            settings=ModelSettings.model_validate(manifest["settings"]),
            tools=[Tool.model_validate(tool) for tool in manifest["tools"]],
            vectors=self._array(manifest["vectors"]),
            agents={
                name: each and self._agent(each, manifest.get("topUp", {}).get(name, {}))
                for name, each in manifest["agents"].items()
            },
            report=Report.model_validate(manifest["report"]),
            embedder_files={
                name.removeprefix(_EMBEDDER): self.archive.read(name)
                for name in self.archive.namelist()
                if name.startswith(_EMBEDDER)
            },
        )

    def _agent(self, stored: _Json, top_up: _Json) -> AgentModel:
        """`top_up` is the tuning that format 1 kept beside the agent."""
        plans = [
            Plan(**plan | {"pool": Pool(**self._arrays(plan["pool"]))}) for plan in stored["plans"]
        ]
        parts: _Json = {
            "frequency": self._array(stored["frequency"]),
            "traffic": SessionShape.model_validate(stored["traffic"]),
            "learned": stored["learned"] and self._learned(stored["learned"]),
            "plans": plans,
        }
        if "lean" not in stored:
            return AgentModel(**stored | parts | _missing_from_format_1(stored | parts, top_up))
        audiences = [Audiences(**self._arrays(each)) for each in stored["lean"]["audiences"]]
        parts["lean"] = LeanPlan(**stored["lean"] | {"audiences": audiences})
        parts["foresight"] = stored["foresight"] and Foresight(
            Precedents(**self._arrays(stored["foresight"]["precedents"])),
            Weights(*map(Linear.model_validate, stored["foresight"]["weights"])),
        )
        parts["unprofitable"] = list(map(TopUp, stored["unprofitable"]))
        return AgentModel(**stored | parts)

    def _learned(self, stored: _Json) -> Learned:
        booster = Booster(
            linear=Linear.model_validate(stored["booster"]["linear"]),
            trees=Trees(**self._arrays(stored["booster"]["trees"])),
            newcomers=Linear.model_validate(stored["booster"]["newcomers"]),
        )
        parts: _Json = {"memory": Memory(**self._arrays(stored["memory"])), "booster": booster}
        return Learned(**stored | parts)

    def _arrays(self, stored: _Json) -> _Json:
        """With each reference replaced by its array."""
        return {k: self._array(v) if isinstance(v, dict) else v for k, v in stored.items()}

    def _array(self, reference: _Json) -> Any:
        with self.archive.open(reference["array"]) as member:
            return np.load(member, allow_pickle=False)


def _missing_from_format_1(agent: _Json, top_up: _Json) -> _Json:
    """It kept no steps, and one base menu for `lean`. Its openings serve as the precedents."""
    learned, demand = agent["learned"], top_up.get("demand", {})
    wanted = np.maximum(agent["frequency"], [demand.get(name, 0) for name in agent["tools"]])
    return {
        "foresight": learned and Foresight(Precedents.of_openings(learned.called, learned.memory)),
        "lean": LeanPlan.for_all(wanted),
    }
