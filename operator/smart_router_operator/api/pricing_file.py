"""Reads `Holdout.spec.pricing` from a YAML or JSON file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from smart_router.errors import InputError, first_problem
from smart_router.providers.pricing import Price
from smart_router_operator.api.yaml_text import read_yaml_text

_EXAMPLE = "my-model: {input: 0.5, output: 2}"
_KEYS = [field.alias or name for name, field in Price.model_fields.items()]


def read_overrides(path: Path) -> dict[str, Price]:
    """The file holds the prices alone, or a `pricing:` block, or a whole Holdout."""
    documents = [each for each in _parse(path) if each]
    resources = [each for each in documents if isinstance(each, dict) and "kind" in each]
    if resources:
        documents = [each.get("spec") for each in resources if each["kind"] == "Holdout"]
    if len(documents) != 1:
        found = f"{len(documents)} {'Holdouts' if resources else 'documents'}"
        raise InputError(f"{path}: it has {found}. Give one, with lines such as `{_EXAMPLE}`")
    prices = documents[0]
    if isinstance(prices, dict) and (resources or "pricing" in prices):
        prices = prices.get("pricing") or {}
    if not isinstance(prices, dict):
        raise InputError(f"{path}: expected a line for each model, such as `{_EXAMPLE}`")
    return {name.strip(): _price(fields, f"{path}: {name}") for name, fields in prices.items()}


def _parse(path: Path) -> list[Any]:
    try:
        # Every value stays text, so that a model named `4.1` keeps its name.
        return list(yaml.load_all(read_yaml_text(path), yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not YAML or JSON: {error.problem}") from error


def _price(fields: Any, where: str) -> Price:
    if not isinstance(fields, dict):
        raise InputError(f"{where}: expected a model's prices, such as `{_EXAMPLE}`")
    # A misspelt key would otherwise leave the built-in price in force without a word.
    if unknown := [key for key in fields if key not in _KEYS and key not in Price.model_fields]:
        hint = ". Write decimals with a point" if unknown[0].isdigit() else ""
        raise InputError(f"{where}: {unknown[0]!r} is not one of {', '.join(_KEYS)}{hint}")
    try:
        return Price.model_validate({k: v for k, v in fields.items() if v not in ("", "null")})
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from error
