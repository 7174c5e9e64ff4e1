"""Many monitors in one process: their file, and a thread for each."""
