"""What chemists mean by the name of a basis or a functional, where PySCF would compute something else."""

import functools
import re
import warnings
from importlib.util import find_spec
from typing import Any

from mlpes.runtime.errors import InputError

# Contracted or optimised for a scalar-relativistic Hamiltonian. PySCF's "ano" is ANO-RCC.
_RELATIVISTIC = re.compile(r"dk|x2c|anorcc|^ano$|^anor\d|dyall|faegre")
_NO_ORBITAL_BASIS = re.compile(r"fit$|ri$|^weigend|^ahlrichs|^demon|^sapgrasp")
_CORE_POTENTIALS = {"def2": "def2-svp", r"cv.zpp$|pv.zpp$": "cc-pvdz-pp", "vszps$": "ecp-q-vszp"}
_ALWAYS_VALENCE = re.compile(r"zpp(nr)?$|ecp|bfd|gth")
# The share of a bare nucleus's 1s energy that a basis must reach to hold the core. All-electron bases reach
# 0.92 or more, even minimal ones, and those made for a core potential that PySCF lacks at most 0.65.
_CORE_SHARE = 0.85

_SYNONYMS = {"LDA": "LDA,VWN5"}  # To PySCF, LDA is exchange alone.
# With these corrections the bare name stands for another functional, with damping parameters of its own.
_WITH_DISPERSION: dict[str, dict[str, Any]] = {
    "B97-D3BJ": {"xc": "GGA_XC_B97_D", "disp": "d3bj:b97d"},
    "B97-D3ZERO": {"xc": "GGA_XC_B97_D", "disp": "d3zero:b97d"},
    "B97-D4": {"xc": "GGA_XC_B97_D", "disp": "d4:b97d"},
    "WB97X-D4": {"xc": "WB97X_V", "nlc": False, "disp": "d4:wb97x"},
}
_DAMPINGS = {"-D3(BJ)": "-D3BJ", "-D3(0)": "-D3ZERO"}
# libxc has only the semi-local part of these.
_NEEDS_CORRECTION = re.compile(r"_D3?$|_3C$|VDW|RVV10")
_EXCHANGE_BY_NAME = ("SLATER",)


def _squeezed(basis: str) -> str:
    """A name as PySCF looks it up."""
    return re.sub(r"[-_ ]", "", basis.lower().partition("@")[0])


def is_relativistic(basis: str) -> bool:
    """Whether a basis needs a scalar-relativistic Hamiltonian, for which X2C then stands."""
    name = _squeezed(basis)
    if "zora" in name:
        raise InputError(f"the basis {basis} needs the ZORA Hamiltonian, which PySCF lacks; choose a -DK one")
    if _NO_ORBITAL_BASIS.search(name):
        raise InputError(f"{basis} is an auxiliary basis for fitting, and cannot hold orbitals")
    return _RELATIVISTIC.search(name) is not None


@functools.cache
def free_atom(number: int, basis: str) -> Any:
    """An atom with its basis and core potential, which are read once and serve every molecule."""
    from pyscf import gto
    from pyscf.data.elements import ELEMENTS

    symbol, name = ELEMENTS[number], _squeezed(basis)
    with warnings.catch_warnings(action="ignore"):
        try:
            shells = gto.basis.load(basis, symbol)
        except RuntimeError, KeyError, ValueError, AssertionError, OSError:
            shells = None
        if not shells:
            raise InputError(f"PySCF has no basis {basis!r} for {symbol}")
        potentials = {} if is_relativistic(basis) else _core_potentials(symbol, basis)
    atom = gto.M(atom=[(symbol, (0, 0, 0))], basis={symbol: shells}, ecp=potentials, spin=None, verbose=0)
    if not potentials and not is_relativistic(basis) and (_ALWAYS_VALENCE.search(name) or _lacks_core(atom)):
        raise InputError(f"the basis {basis} needs a core potential for {symbol}, which mlpes cannot choose")
    return atom


def _core_potentials(symbol: str, basis: str) -> dict[str, Any]:
    """PySCF would use a valence basis for all electrons unless it is also given the basis's potential."""
    from pyscf import gto

    families = (family for sign, family in _CORE_POTENTIALS.items() if re.search(sign, _squeezed(basis)))
    try:
        terms = gto.basis.load_ecp(next(families, basis), symbol)
    except RuntimeError, OSError, TypeError:  # Most basis sets have none.
        terms = None
    return {symbol: terms} if terms else {}


def _lacks_core(atom: Any) -> bool:
    """Whether the basis is far from describing one electron about the bare nucleus, at -Z^2 / 2 hartree."""
    from scipy.linalg import eigvalsh

    lowest = eigvalsh(atom.intor("int1e_kin") + atom.intor("int1e_nuc"), atom.intor("int1e_ovlp"))[0]
    return bool(lowest > -_CORE_SHARE * atom.atom_charge(0) ** 2 / 2)


def functional(theory: str) -> dict[str, Any]:
    """The attributes of PySCF's Kohn-Sham object for a functional's name, in capitals.

    A name is refused unless all that it stands for would be computed.
    """
    from pyscf.dft import libxc

    name = functools.reduce(lambda text, pair: text.replace(*pair), _DAMPINGS.items(), theory)
    settings = _WITH_DISPERSION.get(name) or {"xc": _SYNONYMS.get(name, name)}
    if name.endswith("-D3"):
        raise InputError(f"programs differ in the damping of {theory}; write {theory}BJ or {theory}ZERO")
    if re.search("[-_]3C$", name):
        raise InputError(f"{theory} includes corrections for its own basis, which PySCF would leave out")
    try:
        (exact_exchange, *_), terms = libxc.parse_xc(settings["xc"])
    except (KeyError, ValueError, IndexError, NotImplementedError) as error:
        raise InputError(
            f"unknown theory {theory!r}; expected HF, MP2, CCSD, CCSD(T) or a functional that PySCF has"
        ) from error
    names = {int(code): part for part, code in libxc.available_libxc_functionals().items()}
    parts = [names[int(code)] for code, _ in terms]
    if "disp" not in settings and any(map(_NEEDS_CORRECTION.search, parts)):
        raise InputError(
            f"PySCF would compute {theory} without its dispersion correction; "
            "choose a functional that it has whole, such as B97-D3BJ or wB97X-V"
        )
    exchange = exact_exchange or any(re.search("_XC?(_|$)", part) for part in parts)
    correlation = not parts or any(re.search("_X?C_", part) for part in parts)
    if not (exchange and correlation) and "," not in name and name not in _EXCHANGE_BY_NAME:
        raise InputError(
            f"to PySCF, {theory} is only a part of a functional; give both parts as EXCHANGE,CORRELATION"
        )
    _try_out(theory, settings)
    return settings


def _try_out(theory: str, settings: dict[str, Any]) -> None:
    """Meet now what would otherwise fail every calculation."""
    from pyscf import dft, gto

    if dft.libxc.needs_laplacian(settings["xc"]):
        raise InputError(f"{theory} needs the Laplacian of the density, which PySCF's SCF lacks")
    field = dft.RKS(gto.M(atom="H 0 0 0; H 0 0 0.74", verbose=0)).set(**settings)
    try:
        field.get_dispersion()
    except (RuntimeError, ValueError, ImportError) as error:
        cause = str(error).strip() if find_spec("pyscf.dispersion") else "pip install pyscf-dispersion"
        raise InputError(f"the dispersion correction of {theory} cannot be computed: {cause}") from error
