"""The rows timed inside Python: `python -m sweep.calls PROGRAM JOB ATOMS SIZE`, in the case's folder.

Each method prepares what is not to be timed, and returns the call that is. All start from coordinates.
"""

import logging
import sys
from functools import partial

import numpy as np
from processes import READY, timed

import mlpes
from mlpes.molecules.permutations import parse_permutations
from sweep.cases import Case

SIGMA, RIDGE, WIDE = 0.7, 1e-6, 100.0


class Program:
    def __init__(self, case):
        arrays = np.load("arrays.npz")
        self.case, self.shape, self.numbers = case, arrays["shape"], arrays["numbers"]
        self.xyz, self.few, self.known = arrays["xyz"], arrays["xyz"][: case.few], case.trained
        self.sloped = mlpes.Dataset(self.numbers, self.xyz, arrays["energies"], arrays["gradients"])
        self.data = mlpes.Dataset(self.numbers, self.xyz, arrays["energies"])
        self.train, self.permutations = (
            self.data[: case.rows],
            parse_permutations(self.numbers, case.exchanged),
        )
        self.costs = np.loadtxt("costs.dat")

    def _re(self, xyz):
        first, second = np.triu_indices(len(self.numbers), 1)
        lengths = np.linalg.norm(self.shape[first] - self.shape[second], axis=1)
        return lengths / np.linalg.norm(xyz[:, first] - xyz[:, second], axis=2)

    def _coulomb(self):
        from qmllib.representations import generate_coulomb_matrix

        return np.array([generate_coulomb_matrix(self.numbers, xyz, len(xyz)) for xyz in self.train.xyz])

    def _one_by_one(self, calculator):
        from ase import Atoms

        atoms = Atoms(self.numbers, self.shape, calculator=calculator)

        def work():
            for positions in self.few:
                atoms.positions = positions
                atoms.get_potential_energy(), atoms.get_forces()

        return work


class Mlpes(Program):
    def _plain(self, data):
        return mlpes.fit(data, sigma=SIGMA, ridge=RIDGE, reference=self.shape)

    def _like_sgdml(self, frames):
        same = {"descriptor": "ID", "kernel": "matern", "sigma": 20 / 5**0.5, "ridge": 1e-10}
        invariant = {"invariant_kernel": True, "permutations": self.permutations}
        return mlpes.fit(self.sloped[:frames], learn="gradients", **same, **invariant)

    def _saved(self, name):
        return mlpes.load(f"../{self.known}/{name}")

    def structure_based(self):
        return partial(mlpes.sample, self.data, self.known.rows, "structure-based")

    def balanced(self):
        return partial(mlpes.sample, self.data, self.known.rows)

    def fit_plain(self):
        return partial(self._plain, self.train)

    def fit_coulomb(self):
        sorted_cm = {"descriptor": "CM", "arrangement": "sorted", "kernel": "laplacian"}
        return partial(mlpes.fit, self.train, sigma=WIDE, ridge=RIDGE, **sorted_cm)

    def fit_forces(self):
        return partial(self._like_sgdml, self.case.frames)

    def search(self):
        return partial(mlpes.fit, self.train, model="kreg", reference=self.shape)

    def automatic(self):
        return partial(mlpes.fit, self.train)

    def fit_cost(self):
        return partial(mlpes.fit_cost, self.train, self.costs)

    def fit_bags(self):
        return partial(mlpes.fit_cost, self.train, self.costs, "bob")

    def energies(self):
        return partial(self._plain(self.data[: self.known.rows]).energies, self.xyz)

    def forces(self):
        return partial(self._like_sgdml(self.known.frames).energies_and_gradients, self.xyz)

    def gradients(self):
        return partial(self._saved("automatic.npz").energies_and_gradients, self.xyz)

    def hessians(self):
        return partial(self._saved("invariant_mlpes.unf").hessians, self.few)

    def uncertainties(self):
        model = self._plain(self.data[: self.known.rows])
        model.uncertainties(self.shape)  # which factorises, as the peer's fit does
        return partial(model.uncertainties, self.few)

    def ase_forces(self):
        return self._one_by_one(mlpes.Calculator(self._like_sgdml(self.known.frames)))

    def ase_automatic(self):
        return self._one_by_one(mlpes.Calculator(self._saved("automatic.npz")))


class ScikitLearn(Program):
    def _ridge(self, kernel="rbf", gamma=0.5 / SIGMA**2):
        from sklearn.kernel_ridge import KernelRidge

        return KernelRidge(alpha=RIDGE, kernel=kernel, gamma=gamma)

    def _fitted(self, model):
        known = self.data[: self.known.rows]
        return model.fit(self._re(known.xyz), known.energies)

    def fit_plain(self):
        model = self._ridge()
        return lambda: model.fit(self._re(self.train.xyz), self.train.energies)

    def fit_coulomb(self):
        model = self._ridge("laplacian", 1 / WIDE)
        return lambda: model.fit(self._coulomb(), self.train.energies)

    def search(self):
        """The first of MLatom's three rounds, six by six, with scikit-learn's default folds."""
        from sklearn.model_selection import GridSearchCV

        grid = {"gamma": 0.5 / 4 ** np.linspace(-2, 3, 6), "alpha": 2 ** np.linspace(-35, -6, 6)}
        model = GridSearchCV(self._ridge(), grid, scoring="neg_root_mean_squared_error")
        return lambda: model.fit(self._re(self.train.xyz), self.train.energies)

    def energies(self):
        model = self._fitted(self._ridge())
        return lambda: model.predict(self._re(self.xyz))

    def uncertainties(self):
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        model = self._fitted(GaussianProcessRegressor(kernels.RBF(SIGMA), alpha=RIDGE, optimizer=None))
        return lambda: model.predict(self._re(self.few), return_std=True)


class Qmllib(Program):
    def __init__(self, case):
        from qmllib import kernels, solvers

        super().__init__(case)
        self.kernels, self.solve = kernels, partial(solvers.cho_solve, l2reg=RIDGE, destructive=True)

    def _weights(self, data):
        return self.solve(self.kernels.gaussian_kernel_symmetric(self._re(data.xyz), SIGMA), data.energies)

    def fit_plain(self):
        return partial(self._weights, self.train)

    def fit_coulomb(self):
        kernel = self.kernels.laplacian_kernel_symmetric
        return lambda: self.solve(kernel(self._coulomb(), WIDE), self.train.energies)

    def fit_cost(self):
        from cost_speed import with_qmllib

        from mlpes.cost.molecules import as_molecules

        rows = np.arange(len(self.train))
        return partial(with_qmllib, as_molecules(self.train), self.costs, rows, rows[:2])

    def energies(self):
        known = self.data[: self.known.rows]
        weights, x = self._weights(known), self._re(known.xyz)
        return lambda: self.kernels.gaussian_kernel(self._re(self.xyz), x, SIGMA) @ weights


class Sgdml(Program):
    def __init__(self, case):
        from sgdml_peer import fit_sgdml, sgdml_trainer

        super().__init__(case)
        self.fit = partial(fit_sgdml, sigma=20, trainer=sgdml_trainer(), permutations=self.permutations)

    def fit_forces(self):
        return partial(self.fit, self.sloped[: self.case.frames])

    def forces(self):
        from sgdml.predict import GDMLPredict

        predictor = GDMLPredict(self.fit(self.sloped[: self.known.frames]), max_processes=2)
        predictor.prepare_parallel(n_bulk=600)
        return partial(predictor.predict, self.xyz.reshape(len(self.xyz), -1))

    def ase_forces(self):
        from sgdml.intf.ase_calc import SGDMLCalculator

        np.savez("new.npz", **self.fit(self.sloped[: self.known.frames]))
        return self._one_by_one(SGDMLCalculator("new.npz"))


PROGRAMS = {"mlpes": Mlpes, "scikit-learn": ScikitLearn, "qmllib": Qmllib, "sGDML": Sgdml}


def main(program, job, atoms, size):
    """Print the seconds of each run. The first includes late imports, so a short one is repeated."""
    logging.disable()
    work, spent = getattr(PROGRAMS[program](Case(int(atoms), size)), job)(), 0.0
    print(READY, flush=True)
    for run in range(10):
        seconds = timed(work)[1]
        print(f"seconds={seconds}", flush=True)
        if (spent := spent + seconds) > (0.7 if run else 3):
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
