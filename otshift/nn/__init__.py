"""The two metrics as losses for training in torch, and the parts of LDROT."""

from otshift.nn.ldrot.batches import BalancedBatches
from otshift.nn.ldrot.networks import LDROTNetwork
from otshift.nn.ldrot.objective import LDROTLoss
from otshift.nn.ldrot.terms import similarity_weights, virtual_adversarial_loss
from otshift.nn.otdd_loss import OTDDLoss
from otshift.nn.potential import PotentialNetwork
from otshift.nn.shift_loss import ShiftLoss

__all__ = [
    "BalancedBatches",
    "LDROTLoss",
    "LDROTNetwork",
    "OTDDLoss",
    "PotentialNetwork",
    "ShiftLoss",
    "similarity_weights",
    "virtual_adversarial_loss",
]
