"""The public Monitor, its one loop, and the library's Alert and Join."""
