# A store is the state of one window: it decides which cells an event joins, and for how long.
# An event is one call of `begin` and then one `put` for each of its cells.

cdef struct Record:
    int64_t tag  # the cell's period, the time of its event under Last, else 0
    Cell cell


def record_type(int width):
    """The NumPy type of the records of `Store.dump`."""
    return RECORD_TYPES[width]


cdef dict RECORD_TYPES = {
    width: np.dtype([("tag", "i8"), ("key", "i8"), ("n", "i8"), ("sums", "f8", (width,))])
    for width in (2, MAX_WIDTH)
}


cdef class Records:
    """A pointer into an array of records."""

    cdef object array
    cdef const uint8_t[::1] raw
    cdef size_t size
    cdef Py_ssize_t count

    def __cinit__(self, array, int width):
        if array.dtype != RECORD_TYPES[width]:
            raise TypeError("records of another width")
        self.array = array
        self.raw = array.view(np.uint8)
        self.size = array.itemsize
        self.count = len(array)

    cdef inline Record* at(self, Py_ssize_t i) noexcept nogil:
        return <Record*>(&self.raw[0] + i * self.size)

    cdef Py_ssize_t write(self, Py_ssize_t at, int64_t tag, Table* table) noexcept nogil:
        """Copy the live cells of `table` from position `at` on, and give the next position."""
        cdef Py_ssize_t i
        for i in range(table.size):
            if cell_at(table, i).n:
                self.at(at).tag = tag
                memcpy(&self.at(at).cell, cell_at(table, i), self.size - sizeof(int64_t))
                at += 1
        return at


cdef Records new_records(Py_ssize_t count, int width):
    return Records(np.empty(count, RECORD_TYPES[width]), width)


cdef class Store:
    """Keeps every event. The base of the stores that do not."""

    cdef Table view
    cdef readonly int width
    cdef readonly int64_t clock
    cdef public int64_t too_old
    cdef readonly int64_t mark  # what a window needs, beside its records, to go on exactly
    cdef readonly double floor  # a class with less than this share of the total is out of view
    cdef bint timed  # events need a time, and it moves the clock
    cdef bint wants_time  # a time is used if there is one
    cdef bint ordered  # events count by their place in the stream, so none may be pooled
    # Set by `begin`: events at times in [run_start, run_end) may share it, and the weight of
    # one that comes `d` nanoseconds later is multiplied by `factor * exp(d * slope)`.
    cdef int64_t run_start, run_end
    cdef double factor, slope

    def __init__(self, int width):
        if width != 2 and width != MAX_WIDTH:
            raise ValueError("width out of range")
        self.width = self.view.width = width
        self.clock = self.run_start = NEVER
        self.run_end = INT64_MAX
        self.factor = 1

    def __dealloc__(self):
        empty_table(&self.view)

    cdef void move_clock(self, int64_t t) noexcept nogil:
        pass

    cdef int begin(self, int64_t t) except -1 nogil:
        """Start an event at time `t`. False if it is too old to keep."""
        return True

    cdef int put(self, int64_t key, int64_t n, const double* sums) except -1 nogil:
        add_to_cell(get_cell(&self.view, key), n, sums, self.width)
        return 0

    cdef Table* read(self) except NULL nogil:
        """The cells in view, in key order. Their weights are still to be multiplied by `scale`."""
        if self.view.ordered != self.view.size:
            order_table(&self.view)
        return &self.view

    cdef int locate(self, int64_t t, Table** table, double* factor) except -1:
        """Where an event at `t` went (NULL if nowhere) and with what factor. False if expired."""
        table[0], factor[0] = &self.view, 1
        return True

    cdef void removed(self) noexcept:
        pass

    def advance(self, int64_t t):
        self.move_clock(t)

    @property
    def scale(self):
        """The base-2 logarithm of the factor that takes the weights of `cells` to the clock."""
        return 0.0

    def size(self):
        """The number of records that `dump` would give."""
        return live_cells(&self.view)

    def cells(self):
        """The cells in view, as records in key order."""
        cdef Table* table = self.read()
        cdef Records records = new_records(live_cells(table), self.width)
        records.write(0, 0, table)
        return records.array

    def dump(self):
        """All that is kept, as records."""
        return self.cells()

    def load(self, array, int64_t mark):
        """Add what `dump` gave. The caller has advanced the clock to the other store's."""
        cdef Records records = Records(array, self.width)
        cdef Py_ssize_t i
        cdef Cell* cell
        for i in range(records.count):
            if i + 2 * AHEAD < records.count:
                prefetch(likely_slot(&self.view, records.at(i + 2 * AHEAD).cell.key))
                prefetch(likely_cell(&self.view, records.at(i + AHEAD).cell.key))
            cell = &records.at(i).cell
            add_to_cell(get_cell(&self.view, cell.key), cell.n, sums_of(cell), self.width)

    def find(self, int64_t key, int64_t t):
        """(events, weight, factor) of the cell that an event at `t` joined; None if expired."""
        cdef Table* table
        cdef double factor
        if not self.locate(t, &table, &factor):
            return None
        cdef Cell* cell = find_cell(table, key) if table != NULL else NULL
        if cell == NULL:
            return 0, 0.0, factor
        return cell.n, sums_of(cell)[0], factor

    def remove(self, int64_t key, double w, const double[::1] extras, int64_t t):
        """Take out one event, which the caller has found."""
        cdef Table* table = NULL
        cdef double factor
        cdef double sums[MAX_WIDTH]
        cdef int j
        self.locate(t, &table, &factor)
        cdef Cell* cell = find_cell(table, key) if table != NULL else NULL
        if cell == NULL or cell.n == 0 or extras.shape[0] != self.width - 2:
            raise LookupError("no such event")
        weigh(w * factor, &extras[0], self.width, sums)
        cell.n -= 1
        for j in range(self.width):
            if sums_of(cell)[j] <= DBL_MAX:  # What has overflowed stays so.
                sums_of(cell)[j] = max(sums_of(cell)[j] - sums[j], 0.0)
        if cell.n == 0:
            clear_cell(table, cell)
        self.removed()


cdef inline void weigh(double w, const double* extras, int width, double* sums) noexcept nogil:
    cdef int j
    sums[0] = w
    sums[1] = w * w
    if width > 2:
        for j in range(2, MAX_WIDTH):
            sums[j] = w * extras[j - 2]


cdef inline int add_event(
    Store store, const int64_t* keys, Py_ssize_t cells, const double* extras, double w, int64_t t
) except -1 nogil:
    cdef double sums[MAX_WIDTH]
    cdef Py_ssize_t i
    if not store.begin(t):
        store.too_old += 1
        return 0
    w *= store.factor
    if w > 0:
        for i in range(cells):
            weigh(w, extras + i * (store.width - 2), store.width, sums)
            store.put(keys[i], 1, sums)
    return 0
