"""The fundamentals of CH3Cl from MP2/cc-pVDZ alone, and with a correction learned from few CCSD(T) energies.

python examples/ch3cl_ccsdt.py            # the shipped CCSD(T)/cc-pVTZ labels
python examples/ch3cl_ccsdt.py --compute  # compute them again with PySCF
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import mlpes
from mlpes.vibration.observed import read_observed

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--baseline", type=int, default=1500, help="MP2 points")
parser.add_argument("--costly", type=int, help="CCSD(T) points; default: all")
parser.add_argument("--tolerance", type=float, default=1, help="of the levels, in cm-1")
parser.add_argument("--compute", action="store_true", help="the CCSD(T) energies, with PySCF")
arguments = parser.parse_args()

data = Path(mlpes.__file__).parent / "data"
grid = mlpes.read(data / "ch3cl.xyz.gz", key="mp2")
costly = mlpes.read(data / "ch3cl_ccsdt.xyz", key="ccsdt")[: arguments.costly]
if arguments.compute:
    costly = replace(costly, energies=mlpes.label(costly, "CCSD(T)/cc-pVTZ", "mlpes-work").energies)
surface = mlpes.fit_delta([grid[mlpes.sample(grid, arguments.baseline, "balanced")], costly])
observed = read_observed(data / "examples" / "ch3cl_observed.dat").energies

print(f"{'cm-1':10}" + "".join(f"{f'v{mode}':>9}" for mode in range(1, 7)) + "  RMS deviation")
print(f"{'observed':10}" + "".join(f"{value:9.0f}" for value in observed))
for name, model in ("MP2", replace(surface, levels=surface.levels[:1])), ("CCSD(T)", surface):
    fundamentals = mlpes.vibrational_levels(model, 3150, tolerance=arguments.tolerance).fundamentals
    rms = np.sqrt(np.mean((fundamentals - observed) ** 2))
    print(f"{name:10}" + "".join(f"{value:9.1f}" for value in fundamentals) + f"{rms:9.1f}", flush=True)
