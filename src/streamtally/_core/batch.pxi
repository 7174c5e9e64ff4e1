# Adds checked rows to stores. Every window and every tally goes through here.

cdef enum:
    BLOCK = 1024  # rows handled at a time, to stay in the first-level cache
    STRIDE = 128
    MAX_POOLED_SIDE = 32
    HINTS = 32_768

cdef struct Rows:
    Py_ssize_t count
    const int64_t* keys
    const int64_t* starts  # row i has the keys starts[i]:starts[i + 1]; NULL for one key a row
    const double* extras  # width - 2 for each key
    const double* w  # NULL for 1
    const int64_t* t  # NULL for `now`
    int64_t now


cdef inline int add_row(Store store, Rows* rows, Py_ssize_t i) except -1 nogil:
    cdef Py_ssize_t first = rows.starts[i] if rows.starts != NULL else i
    return add_event(
        store,
        rows.keys + first,
        rows.starts[i + 1] - first if rows.starts != NULL else 1,
        rows.extras + first * (store.width - 2),
        rows.w[i] if rows.w != NULL else 1.0,
        rows.t[i] if rows.t != NULL else rows.now,
    )


cdef int add_to_table(Table* table, Rows* rows, uint16_t* hints) except -1 nogil:
    """With no window there is nothing to decide, and the lookups of many rows can overlap.

    `hints`, if not NULL, is zeroed room for the likely position of each key's cell.
    """
    cdef double sums[MAX_WIDTH]
    cdef double w = 1
    memset(sums, 0, sizeof(sums))
    cdef Py_ssize_t i
    cdef Cell* cell
    if hints != NULL:
        for i in range(table.size):
            hints[hint_of(cell_at(table, i).key)] = <uint16_t>i
    for i in range(rows.count):
        if rows.w != NULL:
            w = rows.w[i]
        if w > 0:
            if hints != NULL:
                cell = hinted_cell(table, rows.keys[i], hints + hint_of(rows.keys[i]))
            else:
                cell = get_cell(table, rows.keys[i])
            weigh(w, rows.extras + i * (table.width - 2), table.width, sums)
            add_to_cell(cell, 1, sums, table.width)
    return 0


cdef inline size_t hint_of(int64_t key) noexcept nogil:
    """Unlike a hash, this keeps near bins near, and no two bins of probabilities collide."""
    return (2 * <uint64_t>key + (key >> 32)) & (HINTS - 1)


cdef inline Cell* hinted_cell(Table* table, int64_t key, uint16_t* hint) except NULL nogil:
    """`get_cell`, sooner if the hint is right. It may be wrong, or from before a growth."""
    if hint[0] < table.size and cell_at(table, hint[0]).key == key:
        return cell_at(table, hint[0])
    cdef Cell* cell = get_cell(table, key)
    hint[0] = <uint16_t>(slot_of(table, key)[0] - 1)
    return cell


cdef inline int shift_for(Py_ssize_t side) noexcept nogil:
    """The exponent of the smallest power of two that is not below `side`."""
    cdef int shift = 0
    while 1 << shift < side:
        shift += 1
    return shift


cdef inline Pool* new_pools(int shift) except NULL nogil:
    return <Pool*>allocate(LANES << 2 * shift, sizeof(Pool))


cdef int add_run(
    Store store, Rows* rows, Py_ssize_t start, Py_ssize_t stop, int shift, Pool* pools
) except -1 nogil:
    """Sum the rows of one run into the empty `pools`, and put each of their cells once."""
    cdef double weights[BLOCK]
    cdef uint32_t places[BLOCK]
    cdef double w
    cdef Py_ssize_t i, count, at = start
    cdef bint decays = store.slope != 0 and rows.t != NULL
    cdef bint unit = rows.w == NULL and not decays and store.factor == 1
    cdef const int64_t* keys
    cdef Pool* pool
    while at < stop:
        count, keys = min(<Py_ssize_t>BLOCK, stop - at), rows.keys + at
        if unit and shift == 1:
            count_binary_keys(keys, count, pools)
        elif unit:
            place_keys(keys, count, shift, places)
            for i in range(count):
                pools[places[i]].n += 1
        else:
            if decays:
                memset(weights + count, 0, (-count & 7) * sizeof(double))
                exponents_of_ticks(rows.t + at, count, rows.t[start], store.slope, weights)
                decay_factors(weights, count, store.factor, False, rows.t + at)
            else:
                for i in range(count):
                    weights[i] = store.factor
            if rows.w != NULL:
                for i in range(count):
                    weights[i] *= rows.w[at + i]
            place_keys(keys, count, shift, places)
            for i in range(count):
                pool, w = pools + places[i], weights[i]
                pool.n += w > 0
                pool.w += w
                pool.w2 += w * w
        at += count
    return put_pools(store, pools, shift, NULL, unit)


cdef int put_pools(
    Store store, Pool* pools, int shift, const int32_t* codes, bint unit
) except -1 nogil:
    """Empty the pools into the store. `codes`, if not NULL, has the code of each row and column.

    `unit` says that only events were counted, all of weight 1.
    """
    cdef Py_ssize_t i, lane, high, low
    cdef Pool* pool
    for i in range(1 << 2 * shift):
        pool, high, low = pools + LANES * i, i >> shift, i & ((1 << shift) - 1)
        for lane in range(1, LANES):
            pool.n += pool[lane].n
        if pool.n:
            for lane in range(1, LANES):
                pool.w += pool[lane].w
                pool.w2 += pool[lane].w2
            if unit:
                pool.w = pool.w2 = pool.n
            if codes != NULL:
                high, low = codes[high], codes[low]
            store.put(pair_key(high, low), pool.n, &pool.w)
            memset(pool, 0, LANES * sizeof(Pool))
    return 0


cdef inline int64_t pair_key(int64_t high, int64_t low) noexcept nogil:
    return high << 32 | low


cdef Py_ssize_t end_of_run(
    Store store, Rows* rows, Py_ssize_t start, int64_t* latest
) noexcept nogil:
    cdef Py_ssize_t stop = start + 1
    cdef int64_t least, most
    while stop < rows.count and store.run_start <= rows.t[stop] < store.run_end:
        latest[0] = max(latest[0], rows.t[stop])
        stop += 1
        # A run that has lasted this long probably goes on, so try whole strides.
        while (stop - start) % STRIDE == 0 and stop + STRIDE <= rows.count:
            find_span(rows.t + stop, STRIDE, &least, &most)
            if least < store.run_start or most >= store.run_end:
                break
            latest[0] = max(latest[0], most)
            stop += STRIDE
    return stop


cdef int add_pooled(Store store, Rows* rows, int shift, Pool* pools) except -1 nogil:
    cdef Py_ssize_t i, stop, start = 0, worthwhile = max(32, 1 << 2 * shift)
    cdef int64_t latest
    cdef bint kept
    while start < rows.count:
        latest = rows.t[start] if rows.t != NULL else rows.now
        kept = store.begin(latest)
        stop = rows.count if rows.t == NULL else end_of_run(store, rows, start, &latest)
        if not kept:
            store.too_old += stop - start
        elif stop - start >= worthwhile:
            add_run(store, rows, start, stop, shift, pools)
            store.move_clock(latest)
        else:
            for i in range(start, stop):
                add_row(store, rows, i)
        start = stop
    return 0


def add_rows(
    Store store not None,
    const int64_t[::1] keys not None,
    const int64_t[::1] starts,
    const double[:, ::1] extras,
    const double[::1] w,
    const int64_t[::1] t,
    int64_t now,
    Py_ssize_t classes=0,
    list stores=None,
    const int32_t[::1] groups=None,
):
    """Add rows to `store`, or row `i` to `stores[groups[i]]` under the clock of `store`.

    `classes`, if not 0, promises one key a row, with both of its halves below that number.
    """
    cdef Rows rows
    memset(&rows, 0, sizeof(Rows))
    rows.count = keys.shape[0] if starts is None else starts.shape[0] - 1
    rows.keys = &keys[0]
    if starts is not None:
        rows.starts = &starts[0]
    if extras is not None:
        rows.extras = &extras[0, 0]
    if w is not None:
        rows.w = &w[0]
    if t is not None:
        rows.t = &t[0]
    rows.now = now
    cdef Py_ssize_t i, first = 0
    cdef int shift
    cdef void* scratch = NULL
    try:
        if groups is not None:
            scratch = allocate(len(stores), sizeof(PyObject*))
            for i in range(len(stores)):
                (<PyObject**>scratch)[i] = <PyObject*><Store?>stores[i]
            plain = type(store) is Store and w is None
            if plain and 0 < len(stores) * classes * classes <= rows.count // 4:
                add_group_counts(&rows, <PyObject**>scratch, len(stores), &groups[0], classes)
            else:
                with nogil:
                    add_grouped(store, &rows, <PyObject**>scratch, &groups[0])
        elif 0 < classes <= MAX_POOLED_SIDE and rows.count >= BLOCK and not store.ordered:
            shift = shift_for(classes)
            scratch = new_pools(shift)
            with nogil:
                add_pooled(store, &rows, shift, <Pool*>scratch)
        elif type(store) is Store and starts is None:
            # Hints pay for probabilities, where the rows far outnumber the cells.
            if store.width > 2 and rows.count >= max(8 * BLOCK, 2 * <Py_ssize_t>store.view.size):
                scratch = allocate(HINTS, sizeof(uint16_t))
            with nogil:
                add_to_table(&store.view, &rows, <uint16_t*>scratch)
        else:
            if isinstance(store, LastStore):
                first = max(0, rows.count - (<LastStore>store).limit)
            with nogil:
                for i in range(first, rows.count):
                    add_row(store, &rows, i)
    finally:
        PyMem_RawFree(scratch)


cdef int add_grouped(
    Store shared, Rows* rows, PyObject** stores, const int32_t* groups
) except -1 nogil:
    cdef Py_ssize_t i, near, far
    cdef char* cell
    # The groups' scores outgrow the processor's cache.
    cdef bint looks_ahead = shared.width > 2 and not shared.timed and rows.starts == NULL
    for i in range(rows.count):
        if looks_ahead and i + 2 * AHEAD < rows.count:
            far, near = i + 2 * AHEAD, i + AHEAD
            prefetch(likely_slot(&(<Store>stores[groups[far]]).view, rows.keys[far]))
            cell = likely_cell(&(<Store>stores[groups[near]]).view, rows.keys[near])
            prefetch(cell)
            prefetch(cell + sizeof(Cell) + (MAX_WIDTH - 1) * sizeof(double))
        if shared.timed:
            shared.move_clock(rows.t[i] if rows.t != NULL else rows.now)
            (<Store>stores[groups[i]]).move_clock(shared.clock)
        add_row(<Store>stores[groups[i]], rows, i)
    return 0


cdef int add_group_counts(
    Rows* rows, PyObject** stores, Py_ssize_t count, const int32_t* groups, Py_ssize_t side
) except -1:
    """With no window and no weights: count into a dense matrix a group, and put each cell once."""
    cdef int64_t* counts = <int64_t*>allocate(count * side * side, sizeof(int64_t))
    cdef const int64_t* keys = rows.keys
    cdef int64_t key
    cdef Py_ssize_t i
    cdef double sums[2]
    try:
        with nogil:
            for i in range(rows.count):
                key = keys[i]
                counts[(groups[i] * side + (key >> 32)) * side + <uint32_t>key] += 1
            for i in range(count * side * side):
                if counts[i]:
                    sums[0] = sums[1] = counts[i]
                    key = pair_key(i // side % side, i % side)
                    (<Store>stores[i // (side * side)]).put(key, counts[i], sums)
    finally:
        PyMem_RawFree(counts)
    return 0
