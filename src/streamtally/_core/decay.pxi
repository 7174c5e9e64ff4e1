# Forward decay: an event at `t` adds `w * 2 ** (t / half_life - mark)`, and the cells stand still
# while time passes. The mark is a whole number of half-lives, so that moving it is exact.

cdef enum:
    HEADROOM = 32  # half-lives that an event may lie past the mark before the cells are rescaled

cdef int64_t REACH = 1LL << 50  # nanoseconds; `exponents_of_ticks` is wrong for times further apart


@cython.final
cdef class DecayStore(Store):
    """Halves weights every `half_life` nanoseconds or, if not `timed`, events."""

    cdef int64_t half_life
    cdef int64_t due  # the mark that the event begun was weighed against

    def __init__(self, int width, int64_t half_life, bint timed):
        Store.__init__(self, width)
        self.half_life = half_life
        self.timed = self.wants_time = timed
        self.ordered = not timed
        self.floor = 1e-9
        self.slope = M_LN2 / half_life

    cdef inline double exponent(self, int64_t t, int64_t mark) noexcept nogil:
        cdef int64_t whole = floor_div(t, self.half_life)
        return (whole - mark) + <double>(t - whole * self.half_life) / self.half_life

    cdef void move_clock(self, int64_t t) noexcept nogil:
        self.clock = max(self.clock, t)

    cdef int begin(self, int64_t t) except -1 nogil:
        if not self.timed:
            t = max(self.clock, 0) + 1
        self.clock = max(self.clock, t)
        # The mark moves only in `put`, so that events of weight 0 cannot fade the ratios away.
        self.due = floor_div(t, self.half_life)
        if self.view.size and self.due - self.mark <= HEADROOM:
            self.due = self.mark
        self.factor = exp2(self.exponent(t, self.due))
        cdef int64_t reach = min(self.half_life // 16, REACH)  # of `decay_factors`
        self.run_start, self.run_end = t - reach, capped_sum(t, reach + 1)
        return True

    cdef int put(self, int64_t key, int64_t n, const double* sums) except -1 nogil:
        if self.due != self.mark:
            self.move_mark(self.due)
        add_to_cell(get_cell(&self.view, key), n, sums, self.width)
        return 0

    cdef void move_mark(self, int64_t mark) noexcept nogil:
        cdef Py_ssize_t i
        cdef Cell* cell
        for i in range(self.view.size):
            cell = cell_at(&self.view, i)
            halve(sums_of(cell), self.width, mark - self.mark)
            if sums_of(cell)[0] == 0:
                clear_cell(&self.view, cell)
        self.mark = mark

    cdef int locate(self, int64_t t, Table** table, double* factor) except -1:
        if t > self.clock or self.view.size == 0:
            table[0], factor[0] = NULL, 1
            return True
        table[0], factor[0] = &self.view, exp2(self.exponent(t, self.mark))
        return factor[0] > 0

    @property
    def scale(self):
        return -self.exponent(self.clock, self.mark) if self.view.size else 0.0

    def load(self, array, int64_t mark):
        cdef Records records = Records(array, self.width)
        cdef double sums[MAX_WIDTH]
        cdef Py_ssize_t i
        cdef Cell* cell
        if records.count and (mark > self.mark or live_cells(&self.view) == 0):
            self.move_mark(mark)
        for i in range(records.count):
            cell = &records.at(i).cell
            memcpy(sums, sums_of(cell), self.width * sizeof(double))
            halve(sums, self.width, self.mark - mark)
            if sums[0] > 0:
                add_to_cell(get_cell(&self.view, cell.key), cell.n, sums, self.width)


cdef inline void halve(double* sums, int width, int64_t times) noexcept nogil:
    cdef int j, power = -max(-4096, min(times, 4096))
    for j in range(width):
        sums[j] = ldexp(sums[j], 2 * power if j == 1 else power)
