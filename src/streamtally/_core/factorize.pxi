# Columns to small codes. Each factorizer numbers the distinct values in order of first
# appearance, and gives the code of every row and the first row of every code.

cdef enum:
    DIRECT = 1024


def factorize_bits(const bits[::1] values):
    cdef Py_ssize_t i, count = values.shape[0]
    result, first_rows = np.empty(count, np.int32), np.empty(count, np.int32)
    cdef int32_t[::1] codes = result, firsts = first_rows
    cdef int32_t direct[DIRECT]
    cdef int32_t code, distinct = 0
    cdef uint64_t value
    cdef Table seen = Table(NULL, NULL, 0, 0, 0, 0)
    cdef Cell* cell
    memset(direct, -1, sizeof(direct))
    try:
        with nogil:
            for i in range(count):
                value = values[i]
                if value < DIRECT:
                    code = direct[value]
                    if code < 0:
                        code = direct[value] = distinct
                        firsts[distinct] = i
                        distinct += 1
                else:
                    cell = get_cell(&seen, <int64_t>value)
                    if cell.n == 0:
                        firsts[distinct] = i
                        distinct += 1
                        cell.n = distinct
                    code = cell.n - 1
                codes[i] = code
    finally:
        empty_table(&seen)
    return result, first_rows[:distinct]


ctypedef fused offset:
    int32_t
    int64_t

cdef uint8_t KEEP[32]  # 16 bytes of ones, then zeros: a mask for the first n bytes, from 16 - n
memset(KEEP, 255, 16)


cdef inline uint64_t word_at(const uint8_t* at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


def factorize_bytes(const uint8_t[::1] data, const offset[::1] offsets):
    """Row `i` is `data[offsets[i]:offsets[i + 1]]`, as in Arrow."""
    cdef Py_ssize_t i, j, length, first, count = offsets.shape[0] - 1
    result, first_rows = np.empty(count, np.int32), np.empty(count, np.int32)
    cdef int32_t[::1] codes = result, firsts = first_rows
    cdef int32_t distinct = 0
    cdef Table seen = Table(NULL, NULL, 0, 0, 0, 3)  # the first 16 bytes, and the length
    cdef Cell* cell
    cdef uint64_t* held
    cdef uint64_t a, b, key
    cdef uint8_t padded[16]
    cdef const uint8_t* text
    cdef const uint8_t* head
    cdef const uint8_t* mask
    try:
        with nogil:
            for i in range(count):
                length = offsets[i + 1] - offsets[i]
                head = text = &data[0] + offsets[i]
                if offsets[i] + 16 > data.shape[0]:
                    memset(padded, 0, 16)
                    if length:
                        memcpy(padded, text, length)
                    head = padded
                mask = KEEP + 16 - min(length, 16)
                a, b = word_at(head) & word_at(mask), word_at(head + 8) & word_at(mask + 8)
                key = a + length + b * 0xD6E8FEB86659FD93ULL
                j = 16
                while j < length:
                    key = (key ^ key >> 32) * 0xD6E8FEB86659FD93ULL
                    key += word_at(text + min(j, length - 8))
                    j += 8
                while True:
                    cell = get_cell(&seen, <int64_t>key)
                    held = <uint64_t*>sums_of(cell)
                    if cell.n == 0:
                        held[0], held[1], held[2] = a, b, length
                        firsts[distinct] = i
                        distinct += 1
                        cell.n = distinct
                        break
                    if held[0] == a and held[1] == b and held[2] == <uint64_t>length:
                        if length <= 16:
                            break
                        first = offsets[firsts[cell.n - 1]]
                        if memcmp(text, &data[0] + first, length) == 0:
                            break
                    key += 0x9E3779B97F4A7C15ULL  # another text has this key
                codes[i] = cell.n - 1
    finally:
        empty_table(&seen)
    return result, first_rows[:distinct]


def factorize_objects(list values):
    """The code of every row, and the distinct values themselves."""
    result = np.empty(len(values), np.int32)
    cdef int32_t[::1] codes = result
    cdef dict seen = {}
    cdef list distinct = []
    cdef PyObject* found
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        value = values[i]
        try:
            found = PyDict_GetItemWithError(seen, value)
            if found != NULL:
                codes[i] = <object>found
                continue
            seen[value] = len(distinct)
        except (TypeError, ValueError):
            pass  # it cannot be hashed or compared; the caller will refuse it by name
        codes[i] = len(distinct)
        distinct.append(value)
    return result, distinct


def first_rows(const int32_t[::1] codes, Py_ssize_t distinct, const double[::1] w=None):
    """The first row of each code, or -1; with `w`, the first of positive weight."""
    result = np.full(distinct, -1, np.int64)
    cdef int64_t[::1] firsts = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0] - 1, -1, -1):
            if 0 <= codes[i] < distinct and (w is None or w[i] > 0):
                firsts[codes[i]] = i
    return result


def count_combinations(list columns not None, list sizes not None):
    """How many rows have each combination of the columns' codes, as a flat array in C order.

    Each column has int32 codes below its size.
    """
    cdef Py_ssize_t i, j, start, length, rows = len(columns[0]), fields = len(columns)
    cdef const int32_t[::1] codes
    cdef const int32_t* column[8]
    cdef uint32_t size[8]
    cdef uint32_t index[1024]
    cdef uint32_t outside = 0
    cdef object cells = 1
    if fields > 8 or any([len(each) != rows for each in columns]):
        raise ValueError("at most 8 columns of one length are needed")
    for j in range(fields):
        codes, size[j] = columns[j], sizes[j]
        column[j], cells = &codes[0], cells * size[j]
    result = np.zeros(<uint32_t>cells, np.int64)
    cdef int64_t[::1] counts = result
    with nogil:
        for start in range(0, rows, 1024):
            length = min(rows - start, 1024)
            memset(index, 0, sizeof(index))
            for j in range(fields):
                for i in range(length):
                    index[i] = index[i] * size[j] + <uint32_t>column[j][start + i]
                    outside |= <uint32_t>column[j][start + i] >= size[j]
            if outside:
                break
            for i in range(length):
                counts[index[i]] += 1
    if outside:
        raise ValueError("a code is not below its size")
    return result


def pair_keys(
    const int32_t[::1] high, const int64_t[::1] high_codes,
    const int32_t[::1] low, const int64_t[::1] low_codes,
):
    """The key of each pair of rows, or None if a row has no code."""
    cdef Py_ssize_t i, count = min(high.shape[0], low.shape[0])
    cdef uint32_t highs = high_codes.shape[0], lows = low_codes.shape[0]
    result = np.empty(count, np.int64)
    cdef int64_t[::1] keys = result
    with nogil:
        for i in range(count):
            if <uint32_t>high[i] >= highs or <uint32_t>low[i] >= lows:
                count = -1
                break
            keys[i] = pair_key(high_codes[high[i]], low_codes[low[i]])
    return result if count >= 0 else None
