"""A challenger against the champion, on the events that both have predicted."""
