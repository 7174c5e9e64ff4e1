# The loops that writing a checkpoint needs.


def pack_varints(const uint64_t[::1] values):
    """Unsigned LEB128: seven bits to a byte, lowest first, with the top bit set if more follow."""
    cdef Py_ssize_t i, size = 0
    cdef uint64_t value
    cdef uint8_t* out = <uint8_t*>PyMem_RawMalloc(10 * values.shape[0])
    if out == NULL:
        raise MemoryError
    try:
        for i in range(values.shape[0]):
            value = values[i]
            while value > 127:
                out[size] = value & 127 | 128
                value >>= 7
                size += 1
            out[size] = value
            size += 1
        return PyBytes_FromStringAndSize(<char*>out, size)
    finally:
        PyMem_RawFree(out)


def unpack_varints(bytes data not None):
    """What `pack_varints` was given, as int64. ValueError if a number is too long or cut off."""
    cdef const uint8_t* raw = data
    cdef Py_ssize_t i, count = 0, size = len(data)
    cdef uint64_t value = 0
    cdef int shift = 0
    for i in range(size):
        count += raw[i] < 128
    result = np.empty(count, np.int64)
    cdef int64_t[::1] values = result
    count = 0
    for i in range(size):
        value |= <uint64_t>(raw[i] & 127) << shift
        shift += 7
        if raw[i] < 128:
            values[count] = <int64_t>value
            count, value, shift = count + 1, 0, 0
        elif shift > 63:
            break
    if shift:
        raise ValueError("a number has no end")
    return result


def next_cut(bytes data not None, Py_ssize_t first, Py_ssize_t last):
    """The first place from `first` on whose next eight bytes have a rare hash, or else `last`.

    One place in 4,096 has. It depends on nothing else, so it moves with the bytes around it.
    """
    cdef const uint8_t* raw = data
    cdef Py_ssize_t at
    for at in range(max(first, 0), min(last, len(data) - 8)):
        if word_at(raw + at) * 0xD6E8FEB86659FD93ULL >> 52 == 1234:
            return at
    return min(last, len(data))


def sum_by_period(
    const int64_t[:, ::1] runs not None, const int32_t[::1] ranks not None, Py_ssize_t size,
    const double[:, ::1] sums not None,
):
    """Sum the rows that have one period and one rank. Every rank must be below `size`.

    A run is a period, its first row and its end; the runs of a period stand together. This gives
    where each period ends, and within each period the ranks, rising, and their sums.
    """
    cdef Py_ssize_t i, j, run, rank, first, found = 0, width = sums.shape[1]
    result = np.empty(ranks.shape[0] + 1, np.int64), np.empty((ranks.shape[0], width))
    cdef int64_t[::1] out_ranks = result[0]
    cdef double[:, ::1] out = result[1], totals = np.zeros((size, width))
    cdef uint8_t[::1] used = np.zeros(size + 8, np.uint8)
    ends = []
    for run in range(runs.shape[0]):
        for i in range(runs[run, 1], runs[run, 2]):
            rank = ranks[i]
            used[rank] = 1
            totals[rank, 0] += sums[i, 0]
            for j in range(1, width):
                totals[rank, j] += sums[i, j]
        if run + 1 < runs.shape[0] and runs[run + 1, 0] == runs[run, 0]:
            continue
        first = found
        for i in range(0, size, 8):
            if word_at(&used[i]):
                for rank in range(i, i + 8):
                    out_ranks[found] = rank
                    found += used[rank]
                memset(&used[i], 0, 8)
        for j in range(width):
            for i in range(first, found):
                out[i, j], totals[out_ranks[i], j] = totals[out_ranks[i], j], 0
        ends.append(found)
    return ends, result[0][:found], result[1][:found]
