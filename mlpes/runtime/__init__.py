"""What every part needs of the machine: threads, memory, the device, compilation, files and errors."""
