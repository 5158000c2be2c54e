"""What mlpes knows of ORCA, Molpro and CFOUR: how to start them, ask for a theory and see a failure.

It comes from their manuals and from published outputs. None of them was at hand to run.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

TEMPLATES = Path(__file__).parents[1] / "data" / "templates"

# A Slurm job is one task of many cores, where Open MPI sees one slot. It would also bind the processes of
# all calculations on a node to the same cores. The names are those of its versions 4 and 5.
_OPEN_MPI = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
_ONE_THREAD_EACH = "OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1"  # Processes use the cores.
_ORCA_MDCI = re.compile(r"CCSD|QCISD|CISD|CEPA|CPF|AQCC|MP3", re.IGNORECASE)
_MOLPRO_SCF = re.compile(r"(DF-)?(R|U|RO)?(HF|KS)\b", re.IGNORECASE)
_MOLPRO_CORRELATED = re.compile(
    r"MP\d|CC(SD|D|[23])|QCI|CISD|DCSD|CEPA|ACPF|AQCC|MRC[IC]|CAS|MULTI|MCSCF|RS[23]|NEVPT|^F?CI\b|[;{]",
    re.IGNORECASE,
)
_MOLPRO_F12 = re.compile(r"(.*(?:CCSD|DCSD).*-F12)([AB]?)", re.IGNORECASE)
_MOLPRO_OPEN_SHELL = {r"^(?=CCSD|DCSD|QCISD)": "U", r"^(DF-|)(?=MP2)": r"\1R"}


@dataclass(frozen=True)
class Program:
    """The arguments of `program_method` for a program, whose template is `TEMPLATES`/NAME.inp.

    `banner` marks its output, and `fields(theory, spin)` fills what its template has besides the usual.
    `too_many_cores` is its complaint where a molecule is too small to be shared out.
    """

    command: str
    pattern: str
    reject: str
    banner: str
    input_name: str | None = None
    output_name: str | None = None
    fields: Callable[[str, int], dict[str, str]] = lambda theory, spin: {}
    environment: dict[str, str] = field(default_factory=dict)
    too_many_cores: str | None = None


def _orca_fields(theory: str, spin: int) -> dict[str, str]:
    return {"blocks": "%mdci STol 1e-7 end\n" if _ORCA_MDCI.search(theory) else ""}


def _molpro_fields(theory: str, spin: int) -> dict[str, str]:
    """The commands for a theory, and the variable that then holds its energy."""
    if theory.upper() == "HF":
        return {"commands": "uhf" if spin else "rhf", "energy": "energy"}
    if _MOLPRO_SCF.match(theory) and not _MOLPRO_CORRELATED.search(theory):
        return {"commands": theory, "energy": "energy"}
    if not _MOLPRO_CORRELATED.search(theory):
        return {"commands": f"{'uks' if spin else 'ks'},{theory}", "energy": "energy"}
    energy = "energy"
    if f12 := _MOLPRO_F12.fullmatch(theory):  # One run gives F12a and F12b, and Molpro's summary the latter.
        theory, energy = f12[1], "energy(1)" if f12[2].upper() == "A" else "energy(2)"
    for closed_shell, prefix in _MOLPRO_OPEN_SHELL.items() if spin else ():
        theory = re.sub(closed_shell, prefix, theory, flags=re.IGNORECASE)
    return {"commands": f"rhf\n{theory}", "energy": energy}


KNOWN_PROGRAMS = {
    "orca": Program(
        # ORCA runs in parallel only if it is called by its full path.
        f'{_ONE_THREAD_EACH} "$(command -v orca || echo orca)" {{input}}',
        "FINAL SINGLE POINT ENERGY",
        "not fully converged|SCF NOT CONVERGED|iterations ha(?:ve|s) NOT converged|did not converge"
        "|finished by error termination|aborting the run|Skipping calculation",
        banner="O   R   C   A|FINAL SINGLE POINT ENERGY",
        fields=_orca_fields,
        environment=_OPEN_MPI,
        too_many_cores="exceeds number of pairs",
    ),
    "molpro": Program(
        f"{_ONE_THREAD_EACH} molpro -n {{threads}} {{input}}",
        r"SETTING MLPES_ENERGY\s*=",
        "NO CONVERGENCE|ERROR EXIT",
        banner="PROGRAM SYSTEM MOLPRO",
        output_name="input.out",
        fields=_molpro_fields,
        environment=_OPEN_MPI,
    ),
    "cfour": Program(
        "xcfour",
        "The final electronic energy is",
        "failed to converge|did not converge",
        banner="CFOUR Coupled-Cluster",
        input_name="ZMAT",
    ),
}
