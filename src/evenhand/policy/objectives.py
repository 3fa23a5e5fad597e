"""What a search maximises. Each objective comes down to a price: a true positive earns 1, and a selection costs it."""

from dataclasses import dataclass
from typing import Self

from evenhand.metrics.definitions import ACCURACY, BALANCED_ACCURACY, F1, TPR, CountMetric, net_benefit


@dataclass(frozen=True)
class Objective:
    metric: CountMetric
    price: float | None  # `None` for F1, whose price is half of the best F1 itself.

    @classmethod
    def named(cls, name: str, base_rate: float, risk: float | None = None) -> Self:
        """`risk` is where net benefit breaks even. No threshold changes the AUC, so its rules go by the default."""
        risk = base_rate if risk is None else risk
        if name == "net_benefit":
            return cls(net_benefit(risk), risk)
        known = {"accuracy": cls(ACCURACY, 0.5), "f1": cls(F1, None), "tpr": cls(TPR, 0.0)}
        return known.get(name, cls(BALANCED_ACCURACY, base_rate))

    def price_at(self, reached: float) -> float:
        return reached / 2 if self.price is None else self.price
