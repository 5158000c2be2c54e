"""Rotation, intensities, line lists and their files."""
