"""Dipole moment surfaces: atomic charges that vary with the geometry, learned from dipoles alone."""
