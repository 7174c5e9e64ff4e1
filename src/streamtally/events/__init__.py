"""Named, clean columns; skipped rows; the one meaning of a label, a key, an id and a time."""
