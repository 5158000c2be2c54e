"""What every part needs of the machine: threads, memory, compilation, files and errors."""
