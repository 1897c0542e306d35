"""Whether a loss of class probabilities rewards the truth."""

from ._audit import Audit as Audit
from ._audit import audit as audit
from ._loss import LossError as LossError
from ._loss import read_loss as read_loss
