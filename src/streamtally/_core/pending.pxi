# What a join does with its pending rows, byte by byte: compare ids, pack pages, and keep an index.
# A column of texts is `data` and `offsets`, as in Arrow.

cdef enum:
    AHEAD = 16  # how many rows ahead to ask for the memory that a row will need
    BYTES_HEAD = 32  # about where a bytes object's data starts; only for asking ahead


def hash_texts(const uint8_t[::1] data, const int64_t[::1] offsets, uint64_t seed):
    """32 bits for each text, never 0."""
    cdef Py_ssize_t i, j, length, count = offsets.shape[0] - 1
    result = np.empty(count, np.uint32)
    cdef uint32_t[::1] hashes = result
    cdef const uint8_t* text
    cdef uint64_t key, word
    with nogil:
        for i in range(count):
            text, length = &data[0] + offsets[i], offsets[i + 1] - offsets[i]
            key, j = seed + <uint64_t>length * 0x9E3779B97F4A7C15ULL, 0
            while j + 8 < length:
                key = (key ^ word_at(text + j)) * 0xD6E8FEB86659FD93ULL
                key ^= key >> 32
                j += 8
            word = 0
            if length >= 8:
                word = word_at(text + length - 8)
            else:
                for j in range(length):
                    word = word << 8 | text[j]
            key = (key ^ word) * 0xD6E8FEB86659FD93ULL
            hashes[i] = <uint32_t>((key ^ key >> 32) * 0xD6E8FEB86659FD93ULL >> 32) | 1
    return result


def take_texts(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] rows):
    """The data and the offsets of these rows."""
    cdef Py_ssize_t i, count = rows.shape[0]
    new_offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] ends = new_offsets
    for i in range(count):
        if not 0 <= rows[i] < offsets.shape[0] - 1:
            raise IndexError(rows[i])
        ends[i + 1] = ends[i] + offsets[rows[i] + 1] - offsets[rows[i]]
    new_data = np.empty(ends[count], np.uint8)
    cdef uint8_t[::1] out = new_data
    with nogil:
        for i in range(count):
            copy_bytes(&out[0] + ends[i], &data[0] + offsets[rows[i]], ends[i + 1] - ends[i])
    return new_data, new_offsets


cdef inline void copy_bytes(uint8_t* to, const uint8_t* source, Py_ssize_t length) noexcept nogil:
    if length > 2:
        memcpy(to, source, length)
    elif length:  # Most labels are this short, and a call would cost more than the copy.
        to[0], to[length - 1] = source[0], source[length - 1]


def equal_texts(
    const uint8_t[::1] data, const int64_t[::1] offsets,
    const uint8_t[::1] other, const int64_t[::1] other_offsets, const int64_t[::1] rows,
):
    """Whether each text equals the one of `other` that `rows` picks for it."""
    cdef Py_ssize_t i, length, count = min(rows.shape[0], offsets.shape[0] - 1)
    result = np.zeros(count, np.uint8)
    cdef uint8_t[::1] equal = result
    with nogil:
        for i in range(count):
            length = offsets[i + 1] - offsets[i]
            equal[i] = (
                0 <= rows[i] < other_offsets.shape[0] - 1
                and length == other_offsets[rows[i] + 1] - other_offsets[rows[i]]
                and memcmp(&data[0] + offsets[i], &other[0] + other_offsets[rows[i]], length) == 0
            )
    return result.view(np.bool_)


# A page of n rows. Its own integers are little-endian, of 32 bits. `numbers` go in as they are.
#
#     n | where each row starts, and where the last ends | rows
#     a row:  length of the id | numbers | id | value

cdef inline uint32_t read_size(const uint8_t* at) noexcept nogil:
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef inline void write_size(uint8_t* at, uint32_t size) noexcept nogil:
    at[0], at[1], at[2], at[3] = size & 255, size >> 8 & 255, size >> 16 & 255, size >> 24


def pack_pages(
    const int64_t[:, ::1] numbers,
    const uint8_t[::1] ids, const int64_t[::1] id_offsets,
    const uint8_t[::1] values, const int64_t[::1] value_offsets,
    Py_ssize_t page_rows,
):
    """The rows as a list of pages, all full but the last."""
    cdef Py_ssize_t i, j, at, length, end, start = 0, count = numbers.shape[0]
    cdef Py_ssize_t fixed = 4 + 8 * numbers.shape[1]
    cdef uint8_t* out
    if page_rows < 1 or not count == id_offsets.shape[0] - 1 == value_offsets.shape[0] - 1:
        raise ValueError("columns of unequal lengths")
    pages = []
    while start < count:
        end = min(start + page_rows, count)
        at = 4 * (end - start + 2)
        length = at + fixed * (end - start) + id_offsets[end] - id_offsets[start]
        length += value_offsets[end] - value_offsets[start]
        if <uint64_t>length > 0xFFFFFFFFULL:
            raise MemoryError
        page = PyBytes_FromStringAndSize(NULL, length)
        out = <uint8_t*>PyBytes_AS_STRING(page)
        write_size(out, end - start)
        for i in range(start, end):
            write_size(out + 4 * (i - start + 1), at)
            length = id_offsets[i + 1] - id_offsets[i]
            write_size(out + at, length)
            for j in range(numbers.shape[1]):
                memcpy(out + at + 4 + 8 * j, &numbers[i, j], 8)
            copy_bytes(out + at + fixed, &ids[0] + id_offsets[i], length)
            at += fixed + length
            length = value_offsets[i + 1] - value_offsets[i]
            copy_bytes(out + at, &values[0] + value_offsets[i], length)
            at += length
        write_size(out + 4 * (end - start + 1), at)
        pages.append(page)
        start = end
    return pages


def unpack_rows(list pages, const int64_t[::1] places, Py_ssize_t page_rows, Py_ssize_t width):
    """The arguments of `pack_pages` for some rows. A place is `page * page_rows + row`.

    `page_rows` is a power of two. Pages come from disk, so one that lacks its row is a ValueError.
    """
    cdef Py_ssize_t i, j, size, page, row, count = places.shape[0], fixed = 4 + 8 * width
    cdef int64_t start, end, rows_mask = page_rows - 1
    cdef int page_bits = int(rows_mask).bit_length()
    cdef const uint8_t* data
    cdef PyObject* held
    found = np.empty((count, width), np.int64), *np.zeros((2, count + 1), np.int64)
    cdef int64_t[:, ::1] numbers = found[0]
    cdef int64_t[::1] id_ends = found[1], value_ends = found[2]
    cdef size_t[::1] rows = np.empty(count, np.uintp)  # the address of each page, and then row
    # Short loops, so that the processor can wait for many rows' memory at once.
    for i in range(count):
        page = places[i] >> page_bits
        if not 0 <= page < len(pages):
            raise ValueError("no such page")
        rows[i] = <size_t><PyObject*>PyList_GET_ITEM(pages, page)
    for i in range(count):
        if i + AHEAD < count:
            data = <const uint8_t*>rows[i + AHEAD]
            prefetch(data)
            prefetch(data + BYTES_HEAD + 4 * ((places[i + AHEAD] & rows_mask) + 1))
        held, row = <PyObject*>rows[i], places[i] & rows_mask
        if not PyBytes_CheckExact(<object>held):
            raise ValueError("no such page")
        data = <const uint8_t*>PyBytes_AS_STRING(<object>held)
        size = PyBytes_GET_SIZE(<object>held)
        if size < 4 * (row + 3) or row >= read_size(data):
            raise ValueError("no such row")
        start, end = read_size(data + 4 * (row + 1)), read_size(data + 4 * (row + 2))
        if not start + fixed <= end <= size:
            raise ValueError("a row outside its page")
        rows[i], value_ends[i + 1] = <size_t>(data + start), end - start - fixed
    for i in range(count):
        if i + AHEAD < count:
            prefetch(<const uint8_t*>rows[i + AHEAD])
        size = read_size(<const uint8_t*>rows[i])
        if size > value_ends[i + 1]:
            raise ValueError("an id outside its row")
        id_ends[i + 1] = id_ends[i] + size
        value_ends[i + 1] += value_ends[i] - size
    texts = np.empty(id_ends[count], np.uint8), np.empty(value_ends[count], np.uint8)
    cdef uint8_t[::1] ids = texts[0], values = texts[1]
    for i in range(count):
        if i + AHEAD < count:
            prefetch(<const uint8_t*>rows[i + AHEAD])
            prefetch(<const uint8_t*>rows[i + AHEAD] + 64)
        data, size = <const uint8_t*>rows[i], id_ends[i + 1] - id_ends[i]
        for j in range(width):
            memcpy(&numbers[i, j], data + 4 + 8 * j, 8)
        copy_bytes(&ids[0] + id_ends[i], data + fixed, size)
        data += fixed + size
        copy_bytes(&values[0] + value_ends[i], data, value_ends[i + 1] - value_ends[i])
    return found[0], texts[0], found[1], texts[1], found[2]


# An index is a table with linear probing. An entry is `hash << 32 | place`, and 0 is an empty slot.
# Its size is a power of two, and the caller never lets it fill up.

cdef inline uint64_t home_of(uint64_t entry, uint64_t size) noexcept nogil:
    return (entry >> 32) * size >> 32


def index_add(uint64_t[::1] slots, const uint64_t[::1] entries):
    """Passes over entries that are 0, so that a smaller index can be added as it is."""
    cdef Py_ssize_t i, count = entries.shape[0]
    cdef uint64_t at, size = slots.shape[0]
    with nogil:
        for i in range(count):
            if i + AHEAD < count:
                prefetch(&slots[home_of(entries[i + AHEAD], size)])
            if entries[i]:
                at = home_of(entries[i], size)
                while slots[at]:
                    at = (at + 1) & (size - 1)
                slots[at] = entries[i]


def index_remove(uint64_t[::1] slots, const uint64_t[::1] entries):
    """Gives how many of them were there."""
    cdef Py_ssize_t i, removed = 0, count = entries.shape[0]
    cdef uint64_t at, gap, size = slots.shape[0], last = size - 1
    with nogil:
        for i in range(count):
            if i + AHEAD < count:
                prefetch(&slots[home_of(entries[i + AHEAD], size)])
            gap = home_of(entries[i], size)
            while slots[gap] and slots[gap] != entries[i]:
                gap = (gap + 1) & last
            if not slots[gap]:
                continue
            # Move back each later entry whose search would otherwise stop at the gap.
            at = (gap + 1) & last
            while slots[at]:
                if (at - home_of(slots[at], size)) & last >= (at - gap) & last:
                    slots[gap] = slots[at]
                    gap = at
                at = (at + 1) & last
            slots[gap] = 0
            removed += 1
    return removed


def index_find(const uint64_t[::1] slots, const uint32_t[::1] hashes):
    """For every entry that has one of the hashes: which hash it has, and its place."""
    cdef Py_ssize_t i, found, count = hashes.shape[0], room = count + count // 8
    cdef uint64_t at, size = slots.shape[0]
    cdef int64_t[:, ::1] out
    while True:
        out = result = np.empty((2, room), np.int64)
        found = 0
        with nogil:
            for i in range(count):
                if i + AHEAD < count:
                    prefetch(&slots[hashes[i + AHEAD] * size >> 32])
                at = hashes[i] * size >> 32
                while slots[at]:
                    if slots[at] >> 32 == hashes[i]:
                        if found < room:
                            out[0, found], out[1, found] = i, <uint32_t>slots[at]
                        found += 1
                    at = (at + 1) & (size - 1)
        if found <= room:
            return result[0, :found], result[1, :found]
        room = found
