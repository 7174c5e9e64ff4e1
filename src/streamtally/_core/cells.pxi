# The cells of delimited text, and columns of short texts.

cdef extern from "vectors.h" nogil:
    Py_ssize_t count_byte(const uint8_t* text, Py_ssize_t size, uint8_t wanted) noexcept
    Py_ssize_t find_either(
        const uint8_t* text, Py_ssize_t at, Py_ssize_t end, uint8_t one, uint8_t other, int32_t* out
    ) noexcept

cdef enum:
    STRETCH = 16384  # bytes that are searched at a time, so that what is found stays in the cache


def count_lines(const uint8_t[::1] text):
    cdef Py_ssize_t lines
    with nogil:
        lines = count_byte(&text[0], text.shape[0], b"\n")
    return lines


def split_cells(
    bytes text not None, Py_ssize_t lines, uint8_t separator, Py_ssize_t width, list wanted not None
):
    """None unless each of the `lines` has `width` cells. `text` has just so many line ends.

    `wanted` has the places of some cells in a line. For each of those this gives where
    every cell starts and ends.
    """
    cdef Py_ssize_t i, column, whole, count = 0, at = 0, row = 0, size = len(text)
    if size >= 2**31 or not text.endswith(b"\n") or not all([0 <= x < width for x in wanted]):
        return None
    result = np.empty((len(wanted), 2 * lines), np.int32)
    cdef const int64_t[::1] places = np.array(wanted, np.int64)
    cdef int32_t[:, ::1] edges = result
    cdef const uint8_t* data = text
    # The end of the last whole line, and then the `count` ends of cells that follow it.
    cdef int32_t[::1] room = np.full(1 + width + STRETCH, -1, np.int32)
    cdef int32_t* ends = &room[0]
    cdef bint even = True
    with nogil:
        while at < size and even:
            count += find_either(data, at, min(at + STRETCH, size), separator, 10, ends + 1 + count)
            whole, at = min(count // width, lines - row), at + STRETCH
            for i in range(1, whole + 1):
                even &= data[ends[i * width]] == b"\n"
            for column in range(places.shape[0]):
                for i in range(whole):
                    edges[column, 2 * (row + i)] = ends[i * width + places[column]] + 1
                    edges[column, 2 * (row + i) + 1] = ends[i * width + places[column] + 1]
            row, count = row + whole, count - whole * width
            even &= count < width
            memmove(ends, ends + whole * width, (1 + count) * sizeof(int32_t))
    return result if even and row == lines and count == 0 else None


def join_spans(const uint8_t[::1] text, const int32_t[::1] edges):
    """The bytes from each even edge to the next one, side by side, and their offsets."""
    cdef Py_ssize_t i, start, length, total = 0, count = edges.shape[0] // 2, size = text.shape[0]
    cdef bint inside = True
    ends = np.empty(count + 1, np.int32)
    cdef int32_t[::1] offsets = ends
    offsets[0] = 0
    for i in range(count):
        inside &= (0 <= edges[2 * i]) & (edges[2 * i] <= edges[2 * i + 1])
        inside &= edges[2 * i + 1] <= size
        total += edges[2 * i + 1] - <Py_ssize_t>edges[2 * i]
        offsets[i + 1] = total
    if not inside or total >= 2**31:
        raise ValueError("the spans must lie in the text")
    joined = np.empty(total + 16, np.uint8)
    cdef uint8_t[::1] data = joined
    with nogil:
        for i in range(count):
            start, length = edges[2 * i], offsets[i + 1] - offsets[i]
            if length <= 16 and start + 16 <= size:  # A copy of a fixed size needs no call.
                memcpy(&data[offsets[i]], &text[start], 16)
            elif length:
                memcpy(&data[offsets[i]], &text[start], length)
    return joined[:total], ends


def read_amounts(const uint8_t[::1] data, const offset[::1] offsets):
    """None unless each text is digits with at most a point inside; else (kinds, numbers).

    The kinds are those of `split_lines`. With OTHER among them, the numbers are not to be used.
    """
    cdef Py_ssize_t i, at, first, end, point, count = offsets.shape[0] - 1
    result = np.empty(count)
    cdef double[::1] numbers = result
    cdef uint64_t total
    cdef int kinds = 0
    with nogil:
        for i in range(count):
            first, end, total, point = offsets[i], offsets[i + 1], 0, -1
            if not 0 <= first < end <= data.shape[0]:
                with gil:
                    return None
            for at in range(first, end):
                if <uint8_t>(data[at] - 48) < 10:
                    total = 10 * total + (data[at] - 48)
                elif data[at] == b"." and point < 0 and first < at < end - 1:
                    point = at
                else:
                    with gil:
                        return None
            kinds |= WHOLE if point < 0 else FRACTION
            if end - first - (point >= 0) > EXACT_DIGITS:
                kinds |= OTHER
            else:
                numbers[i] = <double><int64_t>total / TENS[0 if point < 0 else end - 1 - point]
    return kinds, result
