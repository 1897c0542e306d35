"""A scored table as one self-contained HTML page."""
