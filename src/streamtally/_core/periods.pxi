# Sliding and Tumbling: a table for each period in use. Nothing is ever subtracted when a period
# leaves, since subtracting floats leaves residue; the view is summed again instead.

cdef struct Period:
    int64_t number
    Table table


@cython.final
cdef class PeriodStore(Store):
    """Periods of `length / parts` nanoseconds; the last `shown` are in view, of `kept`."""

    cdef int64_t length, parts, shown, kept
    cdef Period* periods  # oldest first
    cdef Py_ssize_t count, capacity
    cdef int64_t newest, newest_end  # the period that holds the clock, and when it ends
    cdef int64_t number  # the period of the run
    cdef Table* target  # its table, or NULL if not looked up
    # How many more events the view will follow without being read; at 0 it is stale. This
    # makes a read after every event cheap, and leaves a stream that nobody reads alone.
    cdef Py_ssize_t credit

    def __init__(self, int width, int64_t length, int64_t parts, int64_t shown, int64_t kept):
        Store.__init__(self, width)
        self.length, self.parts, self.shown, self.kept = length, parts, shown, kept
        self.timed = self.wants_time = True
        self.run_end = self.newest_end = NEVER

    def __dealloc__(self):
        self.drop(self.count)
        PyMem_RawFree(self.periods)

    cdef int64_t period_of(self, int64_t t) noexcept nogil:
        cdef int64_t whole = floor_div(t, self.length)
        if self.parts == 1:
            return whole
        return whole * self.parts + (t - whole * self.length) * self.parts // self.length

    cdef int64_t start_of(self, int64_t number) noexcept nogil:
        cdef int64_t whole = floor_div(number, self.parts)
        if whole > INT64_MAX // self.length:
            return INT64_MAX
        cdef int64_t rest = (number - whole * self.parts) * self.length
        return capped_sum(whole * self.length, (rest + self.parts - 1) // self.parts)

    cdef Py_ssize_t position(self, int64_t number) noexcept nogil:
        """The place of the first period that is not before `number`."""
        cdef Py_ssize_t low = 0, high = self.count, middle
        if high == 0:
            return 0
        # With no gaps after it, a period's place follows from its number.
        cdef int64_t guess = high - 1 - (self.periods[high - 1].number - number)
        if 0 <= guess < high and self.periods[guess].number == number:
            return guess
        while low < high:
            middle = (low + high) // 2
            if self.periods[middle].number < number:
                low = middle + 1
            else:
                high = middle
        return low

    cdef Table* find_table(self, int64_t number) noexcept nogil:
        cdef Py_ssize_t at = self.position(number)
        if at < self.count and self.periods[at].number == number:
            return &self.periods[at].table
        return NULL

    cdef Table* get_table(self, int64_t number) except NULL nogil:
        cdef Table* table = self.find_table(number)
        cdef Period* larger
        if table != NULL:
            return table
        if self.count == self.capacity:
            larger = <Period*>allocate(2 * self.count + 2, sizeof(Period))
            if self.count:
                memcpy(larger, self.periods, self.count * sizeof(Period))
            PyMem_RawFree(self.periods)
            self.periods, self.capacity = larger, 2 * self.count + 2
        cdef Py_ssize_t at = self.position(number)
        memmove(self.periods + at + 1, self.periods + at, (self.count - at) * sizeof(Period))
        memset(self.periods + at, 0, sizeof(Period))
        self.periods[at].number = number
        self.periods[at].table.width = self.width
        self.count += 1
        return &self.periods[at].table

    cdef void drop(self, Py_ssize_t oldest) noexcept nogil:
        cdef Py_ssize_t i
        if oldest == 0:
            return
        for i in range(oldest):
            empty_table(&self.periods[i].table)
        self.count -= oldest
        memmove(self.periods, self.periods + oldest, self.count * sizeof(Period))
        self.target = NULL

    cdef void move_clock(self, int64_t t) noexcept nogil:
        if t <= self.clock:
            return
        self.clock = t
        if t >= self.newest_end:
            self.newest = self.period_of(t)
            self.newest_end = self.start_of(self.newest + 1)
            self.drop(self.position(self.newest - self.kept + 1))
            self.credit = 0

    cdef int begin(self, int64_t t) except -1 nogil:
        self.move_clock(t)
        if not self.run_start <= t < self.run_end:
            self.number = self.period_of(t)
            self.target = NULL
            if self.parts == 1:
                self.run_start = self.number * self.length
                self.run_end = capped_sum(self.run_start, self.length)
            else:
                self.run_start = self.start_of(self.number)
                self.run_end = self.start_of(self.number + 1)
        return self.number > self.newest - self.kept

    cdef int put(self, int64_t key, int64_t n, const double* sums) except -1 nogil:
        if self.target == NULL:
            self.target = self.get_table(self.number)
        add_to_cell(get_cell(self.target, key), n, sums, self.width)
        if self.credit and self.number > self.newest - self.shown:
            self.credit -= 1
            self.follow(key, n, sums)
        return 0

    cdef int follow(self, int64_t key, int64_t n, const double* sums) except -1 nogil:
        """Bring one cell of the view to what summing the periods would give, to the last bit."""
        cdef Cell* shown = get_cell(&self.view, key)
        cdef Cell* cell
        cdef Py_ssize_t i
        if self.width == 2 and sums[0] == sums[1] == n and (
            sums_of(shown)[0] == sums_of(shown)[1] == shown.n
        ):
            add_to_cell(shown, n, sums, 2)  # whole numbers add up alike in any order
            return 0
        clear_cell(&self.view, shown)
        for i in range(self.position(self.newest - self.shown + 1), self.count):
            cell = find_cell(&self.periods[i].table, key)
            if cell != NULL:
                add_to_cell(shown, cell.n, sums_of(cell), self.width)
        return 0

    cdef Table* read(self) except NULL nogil:
        cdef Py_ssize_t i, j
        cdef Cell* cell
        if self.credit == 0:
            # Keeping the keys saves sorting them again.
            for j in range(self.view.size):
                clear_cell(&self.view, cell_at(&self.view, j))
            for i in range(self.position(self.newest - self.shown + 1), self.count):
                for j in range(self.periods[i].table.size):
                    cell = cell_at(&self.periods[i].table, j)
                    if cell.n:
                        add_to_cell(
                            get_cell(&self.view, cell.key), cell.n, sums_of(cell), self.width
                        )
            if self.view.size > 4 * live_cells(&self.view) + 16:
                grow_table(&self.view)  # which sheds the dead cells
        self.credit = self.view.size + 8
        return Store.read(self)

    cdef int locate(self, int64_t t, Table** table, double* factor) except -1:
        cdef int64_t number = self.period_of(t)
        table[0], factor[0] = self.find_table(number), 1
        return self.clock == NEVER or number > self.newest - self.kept

    cdef void removed(self) noexcept:
        self.credit = 0

    def size(self):
        cdef Py_ssize_t i, total = 0
        for i in range(self.count):
            total += live_cells(&self.periods[i].table)
        return total

    def dump(self):
        cdef Records records = new_records(self.size(), self.width)
        cdef Py_ssize_t i, at = 0
        for i in range(self.count):
            order_table(&self.periods[i].table)
            at = records.write(at, self.periods[i].number, &self.periods[i].table)
        return records.array

    def load(self, array, int64_t mark):
        cdef Records records = Records(array, self.width)
        cdef Record* record
        cdef Cell* cell
        cdef Py_ssize_t i
        self.credit, self.target = 0, NULL
        for i in range(records.count):
            record = records.at(i)
            if self.newest - self.kept < record.tag <= self.newest:
                cell = get_cell(self.get_table(record.tag), record.cell.key)
                add_to_cell(cell, record.cell.n, sums_of(&record.cell), self.width)
