"""Files, standard input and messages, read as batches of clean columns."""
