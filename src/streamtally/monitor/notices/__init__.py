"""Tells people of incidents: what is to be told, who tells it, and how it gets there."""
