import numpy as np


class Spring:
    def get_potential_energy(self, atoms):
        return np.sum(atoms.positions**2)
