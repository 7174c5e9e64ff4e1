# What is asked of every Kafka message, in as few passes over the messages as can be.


@cython.boundscheck(True)
def split_messages(messages):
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
def message_times(messages):
    """The timestamp of each, without its kind. They must be of one type."""
    result = np.empty(len(messages), np.int64)
    cdef int64_t[::1] times = result
    cdef Py_ssize_t i
    timestamp_of = type(messages[0]).timestamp if times.shape[0] else None
    for i in range(times.shape[0]):
        times[i] = timestamp_of(messages[i])[1]
    return result


def join_lines(list values not None, Py_ssize_t most):
    """The values, each followed by a newline; None if one is not bytes, or past `most` bytes."""
    cdef Py_ssize_t size = len(values)
    for value in values:
        if not PyBytes_CheckExact(value):
            return None
        size += PyBytes_GET_SIZE(value)
    if size > most:
        return None
    text = PyBytes_FromStringAndSize(NULL, size)
    cdef char* out = PyBytes_AS_STRING(text)
    for value in values:
        size = PyBytes_GET_SIZE(value)
        memcpy(out, PyBytes_AS_STRING(value), size)
        out[size] = b"\n"
        out += size + 1
    return text
