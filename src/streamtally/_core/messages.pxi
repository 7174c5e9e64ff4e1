# What is asked of every Kafka message, in as few passes over the messages as can be.


cdef inline void* item_ahead(list items, Py_ssize_t i) noexcept:
    """The object to fetch while item `i` is read. A batch of messages outgrows the cache."""
    return <void*>PyList_GET_ITEM(items, i + AHEAD) if i + AHEAD < len(items) else NULL


@cython.boundscheck(True)
def split_messages(list messages not None):
    """The messages that hold an error, and for each partition its other messages and their offsets.

    They must all be of one type and one topic, and there must be at least one.
    """
    kind = type(messages[0])
    error_of, partition_of, offset_of = kind.error, kind.partition, kind.offset
    found = np.empty((2, len(messages)), np.int64)
    cdef int64_t[:, ::1] places = found
    cdef Py_ssize_t i, count = 0
    cdef int64_t partition
    cdef list notices = [], own = None
    cdef dict by_partition = {}
    for i in range(places.shape[1]):
        prefetch(item_ahead(messages, i))
        prefetch(<char*>item_ahead(messages, i) + 64)
        message = messages[i]
        if error_of(message) is not None:
            notices.append(message)
            continue
        partition = partition_of(message)
        if own is None or partition != places[0, count - 1]:
            own = by_partition.setdefault(partition, [])
        own.append(message)
        places[0, count], places[1, count] = partition, offset_of(message)
        count += 1
    partitions, offsets = found[:, :count]
    return notices, {at: (own, offsets[partitions == at]) for at, own in by_partition.items()}


@cython.boundscheck(True)
def message_times(list messages not None):
    """The timestamp of each, without its kind. They must be of one type."""
    result = np.empty(len(messages), np.int64)
    cdef int64_t[::1] times = result
    cdef Py_ssize_t i
    timestamp_of = type(messages[0]).timestamp if times.shape[0] else None
    for i in range(times.shape[0]):
        prefetch(<char*>item_ahead(messages, i) + 64)
        times[i] = timestamp_of(messages[i])[1]
    return result


def join_lines(list values not None, Py_ssize_t longest):
    """The values, each followed by a newline; None unless each is bytes, and at most so long."""
    cdef Py_ssize_t i, size = len(values)
    for value in values:
        if not PyBytes_CheckExact(value) or PyBytes_GET_SIZE(value) > longest:
            return None
        size += PyBytes_GET_SIZE(value)
    text = PyBytes_FromStringAndSize(NULL, size)
    cdef char* out = PyBytes_AS_STRING(text)
    for i, value in enumerate(values):
        prefetch(<char*>item_ahead(values, i) + 64)
        prefetch(<char*>item_ahead(values, i) + 128)
        size = PyBytes_GET_SIZE(value)
        memcpy(out, PyBytes_AS_STRING(value), size)
        out[size] = b"\n"
        out += size + 1
    return text
