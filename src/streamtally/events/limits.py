"""The sizes past which input is refused. docs/limits.md lists them."""

MAX_VALUE_CHARS = 4096
MAX_RECORD_BYTES = 16 << 20
MAX_COLUMNS = 100_000
MAX_CONTAINER_CHARS = 250_000  # of a list or a map that is written as text
MAX_SET_LABELS = 10_000
MAX_SCORED_CLASSES = 1000
MAX_LINES_ABOVE_HEADER = 100
MAX_WORKBOOK_PART_BYTES = 64 << 20
MAX_SHEET_BYTES = 1 << 30  # of its XML
MAX_CELLS = 4_000_000  # the cap on what a monitor keeps by group or by period
CAP_EVERY = 50_000  # events between two checks of that cap
# A column holds ids if no more than so many of its first rows repeat an earlier value.
ID_ROWS, ID_REPEATS = 20_000, 200
MAX_PATH_STEPS = 32
MAX_RECORD_EVENTS = 100_000
MAX_SPARSE_SIZE = 1000  # of a sparse vector that is read whole
