"""Two streams in, predictions and their late labels, and one stream of batches out."""
