"""What a run has counted, and how the rows of a source get there."""
