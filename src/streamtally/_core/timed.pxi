# The shortest way for a long batch with times: two plain arrays of small known labels, and a plain
# array of times, read once and a step at a time. While the steps stay within one run of the store,
# their times are never converted, and their rows are pooled by the labels themselves.

cdef enum:
    # A run is dropped and counted again the slow way if it turns out to hold a new label. That must
    # not cost more than the chunk which follows.
    LONGEST_RUN = 131_072

cdef double FAINT = 1e-100  # Fainter weights take the careful way, since their squares may vanish.

cdef struct Timed:
    Py_buffer y, p
    const int64_t* t  # ticks, or else the bits of float seconds, which sort as the floats do
    int64_t tick  # in nanoseconds; 0 for float seconds
    int64_t horizon  # the latest time that is accepted
    const int32_t* codes  # of the small labels
    int shift  # the labels that are pooled, and all codes, are below 2 ** shift
    Pool* pools


cdef const uint64_t* step_of(Py_buffer* column, Py_ssize_t at, uint64_t* room) noexcept nogil:
    """The labels of the step that starts at row `at`. Narrower ones are widened into `room`."""
    cdef Py_ssize_t i
    if column.itemsize == 8:
        return <uint64_t*>column.buf + at
    for i in range(STEP):
        if column.itemsize == 4:
            room[i] = (<uint32_t*>column.buf)[at + i]
        elif column.itemsize == 2:
            room[i] = (<uint16_t*>column.buf)[at + i]
        else:
            room[i] = (<uint8_t*>column.buf)[at + i]
    return room


cdef bint read_times(Timed* batch, const int64_t* t, Py_ssize_t count, int64_t* out) noexcept nogil:
    """Convert times to nanoseconds. False unless they all lie between 1970 and the horizon."""
    cdef Py_ssize_t i
    if batch.tick == 0:
        convert_seconds(<const double*>t, count, out)
    for i in range(count):
        if batch.tick:
            out[i] = t[i] * batch.tick if 0 <= t[i] <= batch.horizon // batch.tick else NEVER
        if t[i] < 0 or not 0 <= out[i] <= batch.horizon:
            return False
    return True


cdef Py_ssize_t add_steps(Store store, Timed* batch, Py_ssize_t start) except -2 nogil:
    """Add the whole steps from `start` on that lie in one run, and give the row after them.

    If they hold a new label, none is added, and the answer is -1.
    """
    cdef int64_t first, latest
    cdef Py_ssize_t at = start, last = min(batch.y.shape[0], start + LONGEST_RUN) - STEP
    if not read_times(batch, batch.t + start, 1, &first):
        return start
    cdef bint kept = store.begin(first)
    latest = first
    while at <= last and store.factor > FAINT and pool_step(store, batch, at, first, &latest):
        at += STEP
    if at == start:
        return start
    if not have_codes(batch.pools, batch.shift, batch.codes):
        return -1
    if kept:
        put_pools(store, batch.pools, batch.shift, batch.codes, store.slope == 0)
        store.move_clock(latest)
    else:
        memset(batch.pools, 0, sizeof(Pool) * LANES << 2 * batch.shift)
        store.too_old += at - start
    return at


cdef bint have_codes(const Pool* pools, int shift, const int32_t* codes) noexcept nogil:
    """Whether every label that has been pooled is known."""
    cdef Py_ssize_t label, other, lane
    for label in range(1 << shift):
        if codes[label] < 0:
            for other in range(1 << shift):
                for lane in range(LANES):
                    if pools[LANES * ((label << shift) + other) + lane].n:
                        return False
                    if pools[LANES * ((other << shift) + label) + lane].n:
                        return False
    return True


cdef bint pool_step(
    Store store, Timed* batch, Py_ssize_t at, int64_t begun, int64_t* latest
) noexcept nogil:
    """Pool a step in the run that was `begun` at that time. If it does not fit, pool nothing."""
    cdef uint64_t rooms[2][STEP]
    cdef double weights[STEP]
    cdef int64_t times[3]  # the step's least, its greatest and its first
    cdef int64_t nanos[3]
    cdef const int64_t* t = batch.t + at
    cdef const uint64_t* y = step_of(&batch.y, at, rooms[0])
    cdef const uint64_t* p = step_of(&batch.p, at, rooms[1])
    cdef bint decays = store.slope != 0, pooled
    times[2] = t[0]
    if decays and batch.tick == 0:
        exponents_of_seconds(<const double*>t, store.slope, weights, times)
    else:
        find_span(t, STEP, times, times + 1)
        if decays:
            exponents_of_ticks(t, STEP, t[0], store.slope * batch.tick, weights)
    if not read_times(batch, times, 3, nanos):
        return False
    cdef double spread = (nanos[1] - nanos[0]) * store.slope
    cdef double since = (nanos[2] - begun) * store.slope
    if decays:
        # The series need only span the step, so a run can go on for a half-life.
        if spread > M_LN2 / 16 or nanos[1] - nanos[0] > REACH or fabs(since) > M_LN2:
            return False
        decay_factors(weights, STEP, store.factor * exp(since), spread < ALIKE, <const int64_t*>y)
    elif nanos[0] < store.run_start or nanos[1] >= store.run_end:
        return False
    if batch.shift == 1 and not decays:
        pooled = count_binary(y, p, batch.pools)
    elif batch.shift == 1 and spread < ALIKE:
        pooled = weigh_binary(y, p, weights, batch.pools)
    else:
        pooled = pool_pairs(y, p, t, weights if decays else NULL, batch.shift, batch.pools)
    if pooled:
        latest[0] = max(latest[0], nanos[1])
    return pooled


cdef bint add_mixed_step(Store store, Timed* batch, Py_ssize_t at) except -1 nogil:
    """Add a step that spans several runs. False, with nothing added, unless all of it is plain."""
    cdef uint64_t rooms[2][STEP]
    cdef int64_t keys[STEP]
    cdef int64_t nanos[STEP]
    cdef const uint64_t* y = step_of(&batch.y, at, rooms[0])
    cdef const uint64_t* p = step_of(&batch.p, at, rooms[1])
    cdef Py_ssize_t i
    for i in range(STEP):
        if y[i] | p[i] >= SMALL or batch.codes[y[i]] < 0 or batch.codes[p[i]] < 0:
            return False
        keys[i] = pair_key(batch.codes[y[i]], batch.codes[p[i]])
    if not read_times(batch, batch.t + at, STEP, nanos):
        return False
    cdef Rows rows = Rows(STEP, &keys[0], NULL, NULL, NULL, &nanos[0], NEVER)
    add_pooled(store, &rows, batch.shift, batch.pools)
    return True


def add_timed_pairs(
    Store store not None, Codebook book not None, y_true, y_pred, times, int64_t horizon
):
    """Add the leading rows that are plain to a store with a clock, and say how many they are.

    It stops at, or some way before, a new label or a time that is not plainly a good one.
    """
    cdef Timed batch
    cdef const int64_t[::1] t = times.view(np.int64)
    cdef Py_ssize_t label, stop, at = 0, side = len(book.labels)
    memset(&batch, 0, sizeof(batch))
    if t.shape[0] < STEP or side > MAX_POOLED_SIDE:
        return 0
    if times.dtype.kind != "f":
        batch.tick = tick_of(times[0]) if type(times[0]) is NumpyTime else SECOND
        if batch.tick == 0:
            return 0
    for label in range(side, MAX_POOLED_SIDE):
        if book.small[label] >= 0:
            side = label + 1
    batch.t, batch.codes, batch.shift = &t[0], book.small, max(1, shift_for(side))
    batch.horizon = min(horizon, <int64_t>LATEST * SECOND)
    try:
        if not (open_whole(y_true, &batch.y) and open_whole(y_pred, &batch.p)):
            return 0
        if not batch.y.shape[0] == batch.p.shape[0] == t.shape[0]:
            raise ValueError("columns of different lengths")
        batch.pools = new_pools(batch.shift)
        with nogil:
            while at + STEP <= t.shape[0]:
                stop = add_steps(store, &batch, at)
                if stop < 0 or stop == at and not add_mixed_step(store, &batch, at):
                    break
                at = max(stop, at + STEP)
        return at
    finally:
        PyMem_RawFree(batch.pools)
        PyBuffer_Release(&batch.y)
        PyBuffer_Release(&batch.p)
