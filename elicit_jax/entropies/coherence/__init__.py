"""Repairing probabilities of events that no distribution has (Ovcharov 2018, Theorem 2.7)."""

from ._gains import coherence_gains as coherence_gains
from ._repair import make_coherent as make_coherent
