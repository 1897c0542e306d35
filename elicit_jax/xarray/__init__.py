"""Labelled arrays and gridded files to scores."""
