import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.vibrations import Infrared
from toy_dipoles import DEBYE, polar_data

import mlpes
from mlpes.cli.main import main
from mlpes.geometry.rigid import rotational_constants
from mlpes.molecules.writing import write_values, write_xyz

PROGRAMS = {
    "c": (
        ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"],
        """#include <stdio.h>
        void pes_dipole(const double *, double *);
        int main(void) {
          double xyz[12], mu[3];
          for (int n = 0; scanf("%lf", &xyz[n % 12]) == 1; n++)
            if (n % 12 == 11) { pes_dipole(xyz, mu); printf("%.17g %.17g %.17g\\n", mu[0], mu[1], mu[2]); }
        }\n""",
    ),
    "f90": (
        ["gfortran", "-std=f95", "-Wall", "-Werror", "-fcheck=bounds"],
        """use pes_module
        double precision :: xyz(3, 4), mu(3)
        do
          read (*, *, iostat=ios) xyz
          if (ios /= 0) exit
          call pes_dipole(xyz, mu)
          write (*, '(3es26.17e3)') mu
        end do
        end\n""",
    ),
}


@pytest.mark.parametrize("language", PROGRAMS)
def test_exported_dipoles(cation, tmp_path, language):
    flags, program = PROGRAMS[language]
    if not shutil.which(flags[0]):
        pytest.skip(f"needs {flags[0]}")
    mlpes.export_model(cation, tmp_path / f"pes.{language}")
    (tmp_path / f"main.{language}").write_text(program)
    subprocess.run([*flags, f"pes.{language}", f"main.{language}", "-lm"], cwd=tmp_path, check=True)
    xyz = polar_data("formaldehyde", 10, seed=1).xyz
    text = "".join(" ".join(map(repr, row)) + "\n" for row in xyz.reshape(-1, 12).tolist())
    done = subprocess.run([tmp_path / "a.out"], input=text, text=True, capture_output=True, check=True)
    assert np.loadtxt(done.stdout.splitlines()) == pytest.approx(cation.dipoles(xyz), abs=1e-6)


def test_intensities_of_an_ion_agree_with_ase(cation, water, tmp_path):
    modes, order = mlpes.normal_modes(cation, mlpes.optimise(cation, cation.reference).xyz), [2, 1, 3, 0]
    atoms = Atoms(cation.numbers, modes.xyz, masses=modes.masses)[order]
    atoms.calc = mlpes.Calculator(cation)
    assert DEBYE * atoms.get_dipole_moment() == pytest.approx(cation.dipoles(modes.xyz)[0], abs=1e-6)
    infrared = Infrared(atoms, name=str(tmp_path / "ir"), delta=0.003)
    infrared.run()
    infrared.read()
    factor = infrared.intensity_prefactor("km/mol")[0]
    assert factor * infrared.intensities[6:] == pytest.approx(modes.intensities, rel=0.01)
    with pytest.raises(PropertyNotImplementedError, match="without dipoles"):
        Atoms(water.numbers, water.reference, calculator=mlpes.Calculator(water)).get_dipole_moment()
    assert mlpes.normal_modes(water, mlpes.optimise(water, water.reference).xyz).intensities is None


def test_rotational_constants():
    """Of carbon monoxide as Huber and Herzberg list it, and of a plane, whose moments add up."""
    a, b, c = rotational_constants(np.array([[0, 0, 0], [0, 0, 1.128323]]), np.array([12.0, 15.99491462]))
    assert a == np.inf and b == pytest.approx(1.93128, abs=1e-4) and c == pytest.approx(b)
    a, b, c = rotational_constants(polar_data("water", 1).xyz[0], np.array([16.0, 1.0, 2.0]))
    assert a > b > c and 1 / a + 1 / b == pytest.approx(1 / c)


def test_the_commands(tmp_path, monkeypatch, capsys, water):
    def run(line):
        assert main([*line.split(), "jsonOut=out.json", "overwrite"]) == 0
        return json.loads(Path("out.json").read_text())

    monkeypatch.chdir(tmp_path)
    data = polar_data("water", 50)
    write_xyz("grid.xyz", data.numbers, data.xyz)
    write_values("e.dat", data.energies)
    write_values("mu.dat", data.dipoles * np.where(np.arange(50) == 7, -1, 1)[:, None])
    dipoles = "XYZfile=grid.xyz dipoleFile=mu.dat dipoleUnit=debye"
    training = f"{dipoles} Yfile=e.dat molDescriptor=ID sigma=1 lambda=1e-10 prior=mean"
    created = run(f"createMLmodel {training} MLmodelOut=m.npz")
    assert [suspect["index"] for suspect in created["dipole_suspects"]] == [8]
    assert created["training"]["dipoles"]["rmse"] <= created["cross_validation"]["dipoles"]["rmse"] < 1e-3
    write_values("mu.dat", data.dipoles)
    assert run(f"estAccMLmodel {training}")["test"]["dipoles"]["n"] == 10
    assert run(f"useMLmodel MLmodelIn=m.npz {dipoles}")["test"]["dipoles"]["largest"] < 1e-3
    run("useMLmodel MLmodelIn=m.npz XYZfile=grid.xyz dipoleEstFile=est.dat")
    assert np.loadtxt("est.dat") == pytest.approx(data.dipoles, abs=1e-3)

    write_xyz("start.xyz", data.numbers[[1, 0, 2]], data.xyz[0, [1, 0, 2]])
    (minimum,) = run("geomopt freq MLmodelIn=m.npz XYZfile=start.xyz")["geometries"]
    assert [one["atoms"] for one in minimum["structure"]] == [[1, 2], [2, 3], [1, 2, 3]]
    assert [one["value"] for one in minimum["structure"]] == pytest.approx([0.9621, 0.9621, 104.35], rel=1e-3)
    assert len(minimum["intensities"]) == len(minimum["rotational_constants"]) == 3
    assert "intensity / (km/mol)" in capsys.readouterr().out

    water.save("plain.npz")
    assert main(["useMLmodel", "MLmodelIn=plain.npz", "XYZfile=grid.xyz", "dipoleEstFile=no.dat"]) == 1
    assert "trained with dipoles" in capsys.readouterr().err
