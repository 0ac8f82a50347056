"""The two metrics as losses for training in torch."""

from otshift.nn.otdd_loss import OTDDLoss
from otshift.nn.potential import PotentialNetwork
from otshift.nn.shift_loss import ShiftLoss

__all__ = ["OTDDLoss", "PotentialNetwork", "ShiftLoss"]
