"""The shape of a molecule: its symmetry, body frames and coordinates, and what a potential must offer."""
