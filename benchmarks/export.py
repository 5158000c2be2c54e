"""Exported C and Fortran against the model: agreement on 3,000 geometries, compile time and time a call.

Usage: python benchmarks/export.py MODEL GEOMETRIES [COMPILER FLAGS]
"""

import ctypes
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from processes import timed

import mlpes
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.units import conversion
from mlpes.surface.export.source import export_model


def compiled_functions(model, source, flags):
    """The energy, and the energy with the gradient, as functions of pointers."""
    export_model(model, source)
    compiler, library = "gcc" if source.suffix == ".c" else "gfortran", f"{source}.so"
    subprocess.run(
        [compiler, *flags, "-shared", "-fPIC", source, "-o", library, "-lm"], cwd=source.parent, check=True
    )
    prefix = "" if source.suffix == ".c" else "__pes_module_MOD_"
    energy, both = (
        getattr(ctypes.CDLL(library), prefix + name) for name in ("pes_energy", "pes_energy_gradient")
    )
    energy.restype, unused = ctypes.c_double, ctypes.byref(ctypes.c_double())
    return energy, both if source.suffix == ".c" else lambda xyz, gradient: both(xyz, unused, gradient)


def main(model_path, geometries, *flags):
    mlpes.set_threads(1)
    model = mlpes.load(model_path)
    xyz, to_wavenumbers = read_geometries(geometries, like=model).xyz[-3000:], conversion(model.unit, "cm-1")
    model.gradients(xyz[:1])
    (energies, for_energy), (gradients, for_both) = timed(model.energies, xyz), timed(model.gradients, xyz)
    each = 1e6 / len(xyz)
    print(f"mlpes: energy {for_energy * each:.0f} us, with gradient {for_both * each:.0f} us")
    for name in ("pes.c", "pes.f90"):
        with TemporaryDirectory() as folder:
            source, slopes = Path(folder, name), np.empty_like(xyz)
            (energy, both), build = timed(
                compiled_functions, model, source, flags or ["-O3", "-march=native"]
            )
            inputs, outputs = [row.ctypes for row in xyz], [row.ctypes for row in slopes]
            values, for_energy = timed(list, map(energy, inputs))
            _, for_both = timed(list, map(both, inputs, outputs))
            print(
                f"{name}: {source.stat().st_size / 1e6:.1f} MB, written and compiled in {build:.1f} s; "
                f"energy {for_energy * each:.0f} us, with gradient {for_both * each:.0f} us; "
                f"largest differences {np.abs(values - energies).max() * to_wavenumbers:.1e} cm-1 and "
                f"{np.abs(slopes - gradients).max() * to_wavenumbers:.1e} cm-1/Angstrom"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
