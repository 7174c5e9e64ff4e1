# Last(n): a ring of the events in view. Nothing is subtracted, or one huge weight would wipe out
# the others as it left. The older part of the ring is "settled": each entry there holds the sum
# of the later settled entries of its cell, which is what remains when it leaves. A cell of the
# view holds three sets of sums: the whole, the settled part, and the fresh part.

cdef int64_t NO_CELL = INT64_MAX  # the key of an event of weight 0, which only takes a place
NO_KEY = NO_CELL


@cython.final
cdef class LastStore(Store):
    """Keeps `limit` events. `mark` is the number of settled entries."""

    cdef char* ring  # of records, with n = 1 in an event's first; `width` more doubles follow each
    cdef size_t entry_size
    cdef Py_ssize_t head, count, capacity
    cdef int64_t events, limit

    def __init__(self, int width, int64_t limit):
        Store.__init__(self, width)
        self.view.width = 3 * width
        self.entry_size = sizeof(Record) + 2 * width * sizeof(double)
        self.limit = limit
        self.wants_time = self.ordered = True

    def __dealloc__(self):
        PyMem_RawFree(self.ring)

    cdef inline Record* entry(self, Py_ssize_t i) noexcept nogil:
        return <Record*>(self.ring + ((self.head + i) & (self.capacity - 1)) * self.entry_size)

    cdef int grow(self) except -1 nogil:
        cdef char* larger = <char*>allocate(max(4, 2 * self.count), self.entry_size)
        cdef Py_ssize_t i
        for i in range(self.count):
            memcpy(larger + i * self.entry_size, self.entry(i), self.entry_size)
        PyMem_RawFree(self.ring)
        self.ring, self.head, self.capacity = larger, 0, max(4, 2 * self.count)
        return 0

    cdef inline Record* push(self, int64_t t, bint first) except NULL nogil:
        if self.count == self.capacity:
            self.grow()
        cdef Record* entry = self.entry(self.count)
        entry.tag, entry.cell.key, entry.cell.n = t, NO_CELL, first
        self.count += 1
        return entry

    cdef inline void settle(self, int width) noexcept nogil:
        """Settle every entry. Called when none is, so it costs one step for each event."""
        cdef Py_ssize_t i
        cdef int j
        cdef Record* entry
        cdef double* sums
        for i in range(self.count - 1, -1, -1):
            entry = self.entry(i)
            if entry.cell.key != NO_CELL:
                sums = sums_of(find_cell(&self.view, entry.cell.key))
                for j in range(width):
                    sums_of(&entry.cell)[width + j] = sums[width + j]
                    sums[width + j] += sums_of(&entry.cell)[j]
                    sums[j], sums[2 * width + j] = sums[width + j], 0
        self.mark = self.count

    cdef inline void pop(self, int width) noexcept nogil:
        cdef int j
        cdef Cell* cell
        cdef double* sums
        if self.mark == 0:
            self.settle(width)
        cdef Record* entry = self.entry(0)
        if entry.cell.key != NO_CELL:
            cell = find_cell(&self.view, entry.cell.key)
            cell.n -= 1
            sums = sums_of(cell)
            for j in range(width):
                sums[width + j] = sums_of(&entry.cell)[width + j]
                sums[j] = sums[width + j] + sums[2 * width + j]
        self.head += 1
        self.count -= 1
        self.mark -= 1

    cdef inline void pop_event(self, int width) noexcept nogil:
        self.pop(width)
        while self.count and not self.entry(0).cell.n:
            self.pop(width)
        self.events -= 1

    cdef int begin(self, int64_t t) except -1 nogil:
        # With the width spelled out, the C compiler unrolls the loops over it.
        if self.events == self.limit and self.width == 2:
            self.pop_event(2)
        elif self.events == self.limit:
            self.pop_event(MAX_WIDTH)
        self.push(t, True)
        self.events += 1
        return True

    cdef int put(self, int64_t key, int64_t n, const double* sums) except -1 nogil:
        return self.join(key, sums, 2) if self.width == 2 else self.join(key, sums, MAX_WIDTH)

    cdef inline int join(self, int64_t key, const double* sums, int width) except -1 nogil:
        cdef int j
        cdef Cell* cell = get_cell(&self.view, key)
        cdef Record* entry = self.entry(self.count - 1)
        if entry.cell.key != NO_CELL:
            entry = self.push(entry.tag, False)
        entry.cell.key = key
        cell.n += 1
        for j in range(width):
            sums_of(&entry.cell)[j] = sums[j]
            sums_of(cell)[2 * width + j] += sums[j]
            sums_of(cell)[j] = sums_of(cell)[width + j] + sums_of(cell)[2 * width + j]
        return 0

    def size(self):
        return self.count

    def dump(self):
        cdef Records records = new_records(self.count, self.width)
        cdef Py_ssize_t i
        for i in range(self.count):
            memcpy(records.at(i), self.entry(i), records.size)
            if self.entry(i).cell.key == NO_CELL:
                memset(sums_of(&records.at(i).cell), 0, self.width * sizeof(double))
        return records.array

    def load(self, array, int64_t mark):
        """Append the events of `dump`; into an empty store, the first `mark` entries settled."""
        cdef Records records = Records(array, self.width)
        cdef Record* record
        cdef Py_ssize_t i
        for i in range(records.count):
            record = records.at(i)
            if record.cell.n or i == 0:
                self.begin(record.tag)
            if record.cell.key != NO_CELL:
                self.put(record.cell.key, 1, sums_of(&record.cell))
            if i + 1 == mark and self.mark == 0:
                self.settle(self.width)
