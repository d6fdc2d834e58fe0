"""`meshc tune`: the fastest mix of precisions within a bound on the error."""

from meshc.explore.tuning.api import tune
from meshc.explore.tuning.tuner import Tuning

__all__ = ["Tuning", "tune"]
