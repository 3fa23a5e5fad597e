"""What a reproduction found."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from evenhand.remedies.networks.findings import NetworkFindings

Outcome = Literal["held", "partly held", "did not hold", "cannot tell"]


@dataclass(frozen=True)
class Figure:
    """A published figure beside ours. Either may be missing."""

    name: str
    published: float | str | None  # Text where the paper gives no single number, such as "over 2".
    ours: float | None
    lowest: float | None = None  # Over the repeats.
    highest: float | None = None
    digits: int = 3

    @classmethod
    def over_repeats(
        cls, name: str, published: float | str | None, values: Iterable[float | None], digits: int = 3
    ) -> Self:
        """Ours is the mean of the repeats in which the figure is defined."""
        known = [float(value) for value in values if value is not None and np.isfinite(value)]
        if len(known) < 2:
            return cls(name, published, next(iter(known), None), digits=digits)
        return cls(name, published, float(np.mean(known)), min(known), max(known), digits)


@dataclass(frozen=True)
class Claim:
    """One of a paper's findings, as it came out here."""

    statement: str
    outcome: Outcome
    evidence: str


@dataclass(frozen=True)
class Reproduction:
    title: str
    credit: str  # For the paper and for the data.
    protocol: str  # What was run, and how many times.
    figures: tuple[Figure, ...]
    claims: tuple[Claim, ...] = ()
    notes: tuple[str, ...] = ()  # Where this differs from the paper.
    networks: tuple[NetworkFindings, ...] = ()  # Of the first repeat.
