"""Scoring more cases than fit in memory, on every local device."""
