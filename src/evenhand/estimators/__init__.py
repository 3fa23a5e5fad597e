"""The remedies as scikit-learn estimators. Each wraps any classifier, and takes the groups as `protected`."""

from evenhand.estimators.rules import FairnessThreshold, GroupThresholds, Steering
from evenhand.estimators.training import Balancing, Reweighing

__all__ = ["Balancing", "FairnessThreshold", "GroupThresholds", "Reweighing", "Steering"]
