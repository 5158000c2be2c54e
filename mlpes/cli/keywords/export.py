"""Keywords of the export to C and Fortran."""

from mlpes.cli.declare import OUTPUT, TEXT, Keyword, ProgramTask, restricted
from mlpes.cli.keywords.common import MODEL_IN

_SOURCE = restricted(
    OUTPUT, "a file name that ends in .c or .f90", lambda name: name.lower().endswith((".c", ".f90"))
)

TASKS = (
    ProgramTask(
        "exportModel",
        "Write a surface as one C or Fortran 90 file, with energy and gradient.",
        "export:export",
        (
            MODEL_IN,
            Keyword("exportFile", _SOURCE, "The source file; its ending chooses the language."),
            Keyword("exportName", TEXT, "The start of the functions' names.", "pes"),
        ),
        ("MLmodelIn", "exportFile"),
    ),
)
