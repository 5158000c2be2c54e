"""The variational solver for two to five atoms. docs/theory.md derives what its modules compute."""
