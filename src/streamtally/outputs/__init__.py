"""A Report as a table, JSON, CSV, a page, Prometheus text or a data frame, and their server."""
