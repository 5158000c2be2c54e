"""Comparisons with other people's rotational levels and lines, for tests and benchmarks."""

import importlib.util
from functools import cache

import numpy as np
from ase import Atoms

import mlpes

DEBYE = 4.80320471  # in e Angstrom


def point_charges(*charges):
    """A dipole function."""
    return lambda xyz: DEBYE * np.einsum("a,...ax->...x", charges, xyz)


@cache
def _surfaces(data):
    spec = importlib.util.spec_from_file_location("surfaces", data / "analytic" / "surfaces.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def published(data, name):
    """A surface's function, the keywords that go with it, its dipole function and its whole description."""
    surfaces = _surfaces(data)
    entry, short = surfaces.J[name], name.removesuffix("_rovib")
    atoms = Atoms(entry["atoms"], entry["check"]["stationary_points"]["minimum"]["xyz"])
    keywords = {"atoms": atoms, "masses": [entry["masses"][symbol] for symbol in atoms.symbols]}
    return getattr(surfaces, f"v_{short}"), keywords, getattr(surfaces, f"mu_{short}"), entry


def lines_of(data, name, max_energy, max_J):
    potential, keywords, dipole, entry = published(data, name)
    return mlpes.line_list(potential, max_energy, max_J, dipole=dipole, **keywords), entry


def of_kind(states, J, species):
    """The places of the levels of one J and species, by ascending energy."""
    return np.flatnonzero((states.J == J) & (np.array(states.symmetries) == species))


def above_zero(states, entry):
    """The energies from the zero of the published potential."""
    return states.energies + states.zero_point + entry["check"]["stationary_points"]["minimum"]["V"]


def strength(lines, one, other):
    joined = ((lines.upper == one) & (lines.lower == other)) | ((lines.upper == other) & (lines.lower == one))
    return lines.strengths[joined].sum()


def against_exomol(data, states):
    """For H2S, each level's deviation, and whether all counts and weights agree."""
    rows = [
        line.split() for line in (data / "lines" / "1H2-32S__AYT2_excerpt.states").read_text().splitlines()
    ]
    rows = [row for row in rows if int(row[3]) <= states.max_J and float(row[1]) <= states.max_energy]
    deviations, agree = [], True
    for J, species in {(row[3], row[5]) for row in rows}:
        theirs = np.array([row[1:3] for row in rows if (row[3], row[5]) == (J, species)], float)
        ours = of_kind(states, int(J), species)
        agree &= np.array_equal(states.degeneracies[ours], theirs[:, 1])
        deviations += list(states.energies[ours] - theirs[:, 0])
    return np.array(deviations), agree


def against_hcn(lines, entry):
    """The deviations of the levels of J = 2, and the ratios of the line strengths above 1e-4."""
    reference, states = entry["reference"], lines.states
    energies = above_zero(states, entry) - reference["energy_offset"]
    e, f = (of_kind(states, 2, species) for species in ("Sigma+", "Sigma-"))
    deviations = [energies[ours] - reference[name][: len(ours)] for ours, name in ((e, "J2_e"), (f, "J2_f"))]
    ratios = [
        strength(lines, e[one - 1], f[other - 1]) / theirs
        for one, other, _, theirs, _ in reference["lines"]
        if theirs > 1e-4 and one <= len(e) and other <= len(f)
    ]
    return np.concatenate(deviations), np.array(ratios)


def against_h3plus(lines, entry):
    """As for HCN, with J = 0 and 1. The reference lists only some species, so the nearest level is taken."""
    reference, states = entry["reference"], lines.states
    energies = above_zero(states, entry)

    def nearest(J, energy):
        return np.where(states.J == J, np.abs(energies - energy), np.inf).argmin()

    listed = [(0, value) for value in reference["J0_odd_radau"]] + [
        (1, value) for value in reference["J1_radau"]
    ]
    top = energies[0] + states.max_energy
    deviations = [energies[nearest(J, value)] - value for J, value in listed if value < top]
    ratios = [
        strength(lines, nearest(0, one), nearest(1, other)) / theirs
        for one, other, theirs, _ in reference["lines"]
        if theirs > 1e-4 and max(one, other) < top
    ]
    return np.array(deviations), np.array(ratios)


def against_hitran_water(data, lines):
    """By upper band, the ratios of the Einstein coefficients to HITRAN's. Quanta pair the lines."""
    states, ratios = lines.states, {}
    names = [
        (*quanta, J, Ka, Kc)
        for quanta, J, Ka, Kc in zip(states.quanta.tolist(), states.J, states.Ka, states.Kc)
    ]
    ours = {(names[up], names[down]): A for up, down, A in zip(lines.upper, lines.lower, lines.einstein_a)}
    for row in (data / "lines" / "h2o_hitran_lowJ.par").read_text().splitlines():
        upper, lower = (
            tuple(map(int, (row[a : a + 15] + row[b : b + 9]).split())) for a, b in ((67, 97), (82, 112))
        )
        if max(upper[3], lower[3]) <= states.max_J:
            ratios.setdefault(upper[:3], []).append(ours.get((upper, lower), 0.0) / float(row[25:35]))
    return {band: np.array(values) for band, values in ratios.items()}


def against_trove(states, entry):
    """For H2CO, each level of J = 1 less its band's origin, less the same by TROVE."""
    rows, deviations = entry["reference"]["levels"], {}
    for J, species in {(row[0], row[1]) for row in rows}:
        theirs = sorted(row[2] for row in rows if row[:2] == [J, species])
        deviations |= {
            (J, one): ours - one for one, ours in zip(theirs, states.energies[of_kind(states, J, species)])
        }
    origins = [row for row in rows if row[0] == 0]
    found = []
    for J, _, energy, _, species, *_ in rows:
        if J and (J, energy) in deviations:
            origin = min(
                (row[2] for row in origins if row[1] == species), key=lambda value: abs(value - energy)
            )
            found.append(deviations[J, energy] - deviations[0, origin])
    return np.array(found)
