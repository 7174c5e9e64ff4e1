"""What a ledger says, as plain data, and that data as a table, JSON or CSV."""
