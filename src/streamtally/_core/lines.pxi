# Finds the values in JSON lines that differ in nothing else. It takes only strict JSON, and
# converts only the numbers that need a single rounding.

cdef enum:
    WHOLE = 1
    FRACTION = 2
    TEXT = 4
    OTHER = 8  # left to a real parser: words, escapes, exponents and long numbers
    EXACT_DIGITS = 15

KIND_WHOLE, KIND_FRACTION, KIND_TEXT, KIND_OTHER = WHOLE, FRACTION, TEXT, OTHER

cdef double TENS[EXACT_DIGITS + 1]
TENS[:] = [1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15]

cdef struct Value:
    int kind
    double number


# Each of these gives the end of the value at `at`, or NULL. A line's end stops them all.

cdef inline const uint8_t* past_digits(const uint8_t* at, uint64_t* total) noexcept nogil:
    cdef const uint8_t* first = at
    cdef uint64_t number = total[0]
    while <uint8_t>(at[0] - 48) < 10:
        number = 10 * number + (at[0] - 48)
        at += 1
    total[0] = number
    return at if at > first else NULL


cdef inline const uint8_t* past_number(const uint8_t* at, Value* value) noexcept nogil:
    cdef bint negative = at[0] == b"-"
    cdef const uint8_t* first = at + negative
    cdef uint64_t total = 0
    cdef Py_ssize_t digits, decimals = 0
    at = past_digits(first, &total)
    if at == NULL or (first[0] == b"0" and at > first + 1):
        return NULL
    digits, value.kind = at - first, WHOLE
    if at[0] == b".":
        first = at + 1
        at = past_digits(first, &total)
        if at == NULL:
            return NULL
        decimals, value.kind = at - first, FRACTION
    if at[0] == b"e" or at[0] == b"E":
        value.kind = OTHER
        return past_digits(at + 1 + (at[1] == b"+" or at[1] == b"-"), &total)
    if digits + decimals > EXACT_DIGITS:
        value.kind = OTHER
        return at
    value.number = <double><int64_t>total
    if decimals:
        value.number /= TENS[decimals]
    if negative:
        value.number = -value.number
    return at


cdef inline const uint8_t* past_text(const uint8_t* at, Value* value) noexcept nogil:
    cdef int i
    value.kind = TEXT
    while True:
        at += 1
        if at[0] == b'"':
            return at + 1
        if at[0] < 32:
            return NULL
        if at[0] != b"\\":
            continue
        value.kind = OTHER
        at += 1
        if at[0] == b"u":
            for i in range(1, 5):
                if <uint8_t>(at[i] - 48) > 9 and <uint8_t>((at[i] | 32) - 97) > 5:
                    return NULL
            if at[1] | 32 == b"d" and at[2] > b"7":  # half of a pair, which may lack the other
                return NULL
        elif at[0] not in b'"\\/bfnrt':
            return NULL


cdef inline const uint8_t* past_value(const uint8_t* at, Value* value) noexcept nogil:
    cdef const char* word
    if at[0] == b'"':
        return past_text(at, value)
    if at[0] <= b"9":
        return past_number(at, value)
    value.kind, word = OTHER, b"null"
    if at[0] == b"t":
        word = b"true"
    elif at[0] == b"f":
        word = b"false"
    while word[0]:
        if at[0] != word[0]:
            return NULL
        at += 1
        word += 1
    return at


cdef inline bint starts_with(
    const uint8_t* at, Py_ssize_t left, const uint8_t* piece, Py_ssize_t size
) noexcept nogil:
    """`piece` has 16 bytes to spare after it."""
    if size > 16 or left < 16:
        return size <= left and memcmp(at, piece, size) == 0
    cdef const uint8_t* mask = KEEP + 16 - size
    return not (
        (word_at(at) ^ word_at(piece)) & word_at(mask)
        | (word_at(at + 8) ^ word_at(piece + 8)) & word_at(mask + 8)
    )


def split_lines(bytes text not None, Py_ssize_t lines, list pieces not None, list wanted not None):
    """None unless `text` is `lines` times these pieces, with one JSON value between each two.

    `wanted` has the places of some values in a line, each once. For each of those this gives the
    kinds that occur, where every value starts and ends, and the values as numbers.
    """
    cdef Py_ssize_t row, slot, column, size = len(text), slots = len(pieces) - 1
    if slots < 0 or size >= 2**31 or not text.endswith(b"\n"):
        return None
    cdef bytes joined = b"".join(pieces) + bytes(16)
    cdef const int64_t[::1] cuts = np.cumsum([0, *map(len, pieces)], dtype=np.int64)
    column_of = np.full(slots + 1, -1, np.int64)
    column_of[wanted] = np.arange(len(wanted))
    found = (
        np.zeros(len(wanted), np.uint8),
        np.empty((len(wanted), 2 * lines), np.int32),
        np.empty((len(wanted), lines)),
    )
    cdef const int64_t[::1] columns = column_of
    cdef uint8_t[::1] kinds = found[0]
    cdef int32_t[:, ::1] edges = found[1]
    cdef double[:, ::1] numbers = found[2]
    cdef const uint8_t* pattern = joined
    cdef const uint8_t* start = text
    cdef const uint8_t* end = start + size
    cdef const uint8_t* at = start
    cdef const uint8_t* first
    cdef Value value = Value(0, 0)
    with nogil:
        for row in range(lines):
            for slot in range(slots + 1):
                size = cuts[slot + 1] - cuts[slot]
                if not starts_with(at, end - at, pattern + cuts[slot], size):
                    at = NULL
                    break
                first = at = at + size
                if slot == slots:
                    break
                at = past_value(at, &value) if at < end else NULL
                if at == NULL:
                    break
                column = columns[slot]
                if column >= 0:
                    kinds[column] |= value.kind
                    edges[column, 2 * row], edges[column, 2 * row + 1] = first - start, at - start
                    numbers[column, row] = value.number
            if at == NULL:
                break
    return found if at == end else None
