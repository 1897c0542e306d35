"""Arrays to Matplotlib axes."""
