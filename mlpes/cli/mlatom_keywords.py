"""MLatom's keywords that mlpes has no use for. A name that ends in a dot is a prefix."""

NOT_DONE = {
    "neural networks and other programs' models": (
        "AIQM1", "AIQM2", "AIQM1@DFT", "AIQM1@DFT*", "UAIQM", "ANI-1x", "ANI-1ccx", "ANI-2x", "ANI-1x-D4",
        "ANI-2x-D4", "ANI-1xnr", "AIMNet2@b973c", "AIMNet2@wb97m-d3", "DENS24", "ani.", "mace.", "physnet.",
        "deepmd.", "gapfit.", "sgdml.", "gdml.",
    ),
    "single points with an outside program (see the task `label`)": (
        "SinglePoint", "ODM2", "ODM2*", "GFN2-xTB", "CCSD(T)*/CBS", "QMprog", "QMprogramKeywords",
        "mndokeywords",
    ),
    "spectra, excited states and quantum dynamics": (
        "crossSection", "MLTPA", "MLQD", "IRSS", "ir", "raman", "uvvis", "NAMD", "MD2vibr", "nstates",
    ),
    "reaction paths": ("irc",),
    "SMILES": ("XYZ2SMI", "SMI2XYZ"),
    "MLatom's active learning (see the task `campaign`)": ("al",),
}  # fmt: skip

NO_EFFECT = {
    "mlpes chooses the numerical route itself": ("matDecomp", "invMatrix", "refine", "on-the-fly"),
    "derivatives are always analytic": ("numDerivs",),
    "the report is always the same": ("benchmark", "debug"),
    "the search needs no budget or algorithm": ("hyperopt.",),
}


def reason(table: dict[str, tuple[str, ...]], key: str) -> str | None:
    """The entry of `table` that lists `key`, in any letter case."""
    stem = key.lower().partition(".")[0]
    forms = (key.lower(), f"{stem}.") if "." in key else (key.lower(),)
    return next((text for text, names in table.items() if any(name.lower() in forms for name in names)), None)
