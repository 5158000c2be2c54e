"""Water's levels of one J by NITROGEN, on its own copy of the PJT2 surface. It needs no mlpes.

    python benchmarks/nitrogen_peer.py J LEVELS STRETCH_POINTS BEND_POINTS

The last line has the energies above the minimum, as JSON.
"""

import json
import sys

import nitrogen
from nitrogen.pes.library.H2O_PJT1996 import PES

HYDROGEN, OXYGEN = 1.00782503, 15.99491462

if __name__ == "__main__":
    J, count, stretches, bends = map(int, sys.argv[1:])
    bond = nitrogen.basis.SimpleDVR(0.66, 1.42, stretches, basis="ho")
    grids = [bond, bond, nitrogen.basis.SimpleDVR(55, 165, bends, basis="ho")]
    valence = nitrogen.coordsys.Valence3(angle="deg", embedding_mode=1)
    hamiltonian = nitrogen.ham.NonLinear(
        grids, valence, valence**PES, [HYDROGEN, OXYGEN, HYDROGEN], J, Vmax=6e4
    )
    energies, _ = nitrogen.linalg.eigstrp(hamiltonian, k=count, tol=1e-4)
    print(json.dumps(sorted(energies.real.tolist())))
