# The shortest way for the commonest batch: two plain arrays of small whole labels, counted in
# one pass into a dense matrix that is indexed by the labels themselves.

cdef enum:
    WIDE = 1024  # the limit on labels where there are rows enough to pay for so large a matrix
    LEAD = 128  # rows

cdef struct Pairs:
    int64_t* counts
    int shift  # the matrix is 2 ** shift on a side
    # From `survey_pairs`:
    int64_t rows, cells  # the sum of the counts, and how many are not 0
    uint8_t used[WIDE]  # whether each label occurs


cdef void survey_pairs(Pairs* pairs) noexcept nogil:
    cdef Py_ssize_t y, p, side = 1 << pairs.shift
    cdef const int64_t* counts = pairs.counts
    cdef int64_t n, before, rows = 0, cells = 0
    memset(pairs.used, 0, side)
    for y in range(side):
        before = rows
        for p in range(side):
            n = counts[y * side + p]
            rows += n
            cells += n != 0
            pairs.used[p] |= n != 0
        pairs.used[y] |= rows != before
    pairs.rows, pairs.cells = rows, cells


cdef int put_line(Store store, Pairs* pairs, Py_ssize_t truth, const int32_t* codes) except -1:
    """Put the cells of one true label into a store that has begun an event."""
    cdef const int64_t* counts = pairs.counts + (truth << pairs.shift)
    cdef int32_t guesses[WIDE]
    cdef Py_ssize_t i, found = 0
    cdef Table* view = &store.view
    cdef double sums[2]
    for i in range(1 << pairs.shift):
        guesses[found] = i
        found += counts[i] != 0
    if view.capacity > WIDE:  # Each lookup would wait for memory in turn.
        for i in range(found):
            prefetch(view.index + first_slot(view, pair_key(codes[truth], codes[guesses[i]])))
    for i in range(found):
        sums[0] = counts[guesses[i]] * store.factor
        sums[1] = sums[0] * store.factor
        store.put(pair_key(codes[truth], codes[guesses[i]]), counts[guesses[i]], sums)
    return 0


cdef int widen_pairs(Pairs* pairs, int shift) except -1 nogil:
    cdef int64_t* counts = <int64_t*>allocate(1 << 2 * shift, sizeof(int64_t))
    cdef Py_ssize_t i
    if pairs.counts != NULL:
        for i in range(1 << pairs.shift):
            memcpy(
                counts + (i << shift), pairs.counts + (i << pairs.shift),
                sizeof(int64_t) << pairs.shift,
            )
    PyMem_RawFree(pairs.counts)
    pairs.counts, pairs.shift = counts, shift
    return 0


cdef int count_pairs(
    const bits* y, const bits* p, Py_ssize_t count, uint64_t limit, Pairs* pairs
) except -1 nogil:
    """False if a label is not below `limit`."""
    cdef Py_ssize_t i, rows, at = 0
    cdef bits seen, ones_y, ones_p, both
    cdef int64_t* counts
    cdef uint64_t side
    # A block's sums of zeros and ones must fit the type, which lets them use the widest vectors.
    cdef Py_ssize_t block = 192 if bits is uint8_t else 256
    widen_pairs(pairs, 1)
    counts = pairs.counts
    while at < count:
        rows = min(block, count - at)
        seen = ones_y = ones_p = both = 0
        for i in range(at, at + rows):
            seen |= y[i] | p[i]
            ones_y += y[i]
            ones_p += p[i]
            both += y[i] & p[i]
        if seen > 1:
            break
        counts[0] += rows - <int64_t>ones_y - <int64_t>ones_p + <int64_t>both
        counts[1] += ones_p - both
        counts[2] += ones_y - both
        counts[3] += both
        at += rows
    # One loop checks and counts, so that it counts while it waits for memory.
    while at < count:
        counts, side = pairs.counts, 1 << pairs.shift
        # A large matrix is not in the cache, so ask for the cell of a later row meanwhile.
        while side > SMALL and at + LEAD < count and y[at] | p[at] < side:
            prefetch(counts + ((y[at + LEAD] * side + p[at + LEAD]) & (side * side - 1)))
            counts[y[at] * side + p[at]] += 1
            at += 1
        while at < count and y[at] | p[at] < side:
            counts[y[at] * side + p[at]] += 1
            at += 1
        if at < count:
            if y[at] | p[at] >= limit:
                return False
            widen_pairs(pairs, pairs.shift + 1)
    return True


cdef int count_buffers(Py_buffer* y, Py_buffer* p, Pairs* pairs) except -1 nogil:
    cdef Py_ssize_t count = y.shape[0]
    cdef uint64_t limit = 2 if y.format[0] == b"?" or p.format[0] == b"?" else SMALL
    if y.itemsize > 1 and count >= WIDE * WIDE // 4:  # A negative byte would pass for a label.
        limit = WIDE
    if y.itemsize == 1:
        return count_pairs(<uint8_t*>y.buf, <uint8_t*>p.buf, count, limit, pairs)
    if y.itemsize == 2:
        return count_pairs(<uint16_t*>y.buf, <uint16_t*>p.buf, count, limit, pairs)
    if y.itemsize == 4:
        return count_pairs(<uint32_t*>y.buf, <uint32_t*>p.buf, count, limit, pairs)
    return count_pairs(<uint64_t*>y.buf, <uint64_t*>p.buf, count, limit, pairs)


cdef bint open_whole(array, Py_buffer* view) except -1:
    """Take the buffer of a one-dimensional, contiguous array of native integers."""
    if type(array) is not NumpyArray:
        return False
    try:
        PyObject_GetBuffer(array, view, PyBUF_FORMAT | PyBUF_STRIDES)
    except ValueError:
        return False
    if (
        view.ndim == 1 and view.strides[0] == view.itemsize
        and view.format[0] in b"?bBhHiIlLqQ" and view.format[1] == 0
    ):
        return True
    PyBuffer_Release(view)
    return False


cdef bint count_arrays(y_true, y_pred, Pairs* pairs) except -1:
    """False if the arrays are not of the kind that this file counts."""
    cdef Py_buffer y, p
    cdef bint counted = False
    if not open_whole(y_true, &y):
        return False
    try:
        if not open_whole(y_pred, &p):
            return False
        try:
            if y.shape[0] != p.shape[0] or y.itemsize != p.itemsize or y.shape[0] == 0:
                return False
            if y.shape[0] < 8 * BLOCK:
                return count_buffers(&y, &p, pairs)
            with nogil:
                counted = count_buffers(&y, &p, pairs)
            return counted
        finally:
            PyBuffer_Release(&p)
    finally:
        PyBuffer_Release(&y)


def small_keys(Codebook book not None, const bits[::1] y, const bits[::1] p, room):
    """The key of each pair of rows, or None unless every label is small and has a code."""
    cdef Py_ssize_t i, count = min(y.shape[0], p.shape[0])
    result = room_for(count, room)
    cdef int64_t[::1] keys = result
    cdef int64_t high[SMALL]
    cdef int64_t low[SMALL]
    cdef int64_t key, all_keys = 0, flip = pair_key(1, 1) * book.small[0]
    cdef bits seen = 0
    if len(book.labels) == 2 and book.small[0] >= 0 and book.small[1] >= 0:
        with nogil:  # No table is needed, so this loop is vectorised.
            for i in range(count):
                seen |= y[i] | p[i]
                keys[i] = (<uint64_t>y[i] << 32 | p[i]) ^ flip
        return result if seen < 2 else None
    for i in range(SMALL):
        low[i] = book.small[i]
        high[i] = -1 if low[i] < 0 else pair_key(low[i], 0)
    with nogil:
        for i in range(count):
            seen |= y[i] | p[i]
            key = high[y[i] & (SMALL - 1)] | low[p[i] & (SMALL - 1)]
            keys[i] = key
            all_keys |= key
    return result if seen < SMALL and all_keys >= 0 else None
