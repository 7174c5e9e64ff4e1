"""Pure functions from tallies and plain values to the fields of a Report.

Each `fields` function takes the report so far, and gives the fields to replace in it. Most are
worked out only when read, perhaps by another thread, so pass copies that nothing will change.
"""
