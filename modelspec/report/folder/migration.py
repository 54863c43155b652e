"""Bring results saved in an earlier version of the format up to the present one."""

import re
from typing import Any

from modelspec.results.coding import Coding, Piece, ratio_name

_LEVEL = re.compile(r"(?:C\(([^(),]+)[^()]*\)|([^:\[\]]+))\[T\.([^\[\]]*)\]")


def _pieces(term: str) -> tuple[Piece, ...]:
    """The pieces that a coefficient's name shows. Its reference level was not saved."""
    pieces = []
    for factor in [] if term == "Intercept" else re.split(r":(?![^\[(]*[\])])", term):
        level = _LEVEL.fullmatch(factor)
        pieces.append(Piece(level[1] or level[2], level[3], "(level not saved)") if level else Piece(factor))
    return tuple(pieces)


def _coding(record: dict[str, Any]) -> Coding:
    params = record["params"]
    pieces = {term: _pieces(term) for term in params["term"][params["block"] == "outcome"]}
    logged = re.fullmatch(r"log\([^()]*\)", record["response"]) is not None
    return Coding(
        pieces, ratio=ratio_name(record["family"], record["link"], binary=record["event"] is not None, logged=logged)
    )


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 added each record's `coding`, which is rebuilt here, and keys that may be absent."""
    models = [
        model | {"record": model["record"] and model["record"] | {"coding": _coding(model["record"])}}
        for model in content["models"]
    ]
    return content | {"version": 2, "models": models}
