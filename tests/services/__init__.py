"""Real servers for the tests. Each listens on a free port of 127.0.0.1 and keeps its own folder."""
