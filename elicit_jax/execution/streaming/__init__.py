"""`evaluate`: more cases than fit in memory, a slab at a time, on one device or several."""
