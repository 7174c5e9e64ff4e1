# Columns of times: from a log's seconds, and into calendar periods.

cdef extern from "vectors.h" nogil:
    bint round_seconds(const double* t, Py_ssize_t count, double limit, int64_t* out) noexcept


def rounded_seconds(const double[::1] seconds, double limit):
    """Nanoseconds, rounded to a microsecond, or None unless all the seconds lie in [0, limit)."""
    result = np.empty(seconds.shape[0], np.int64)
    cdef int64_t[::1] nanos = result
    cdef bint inside
    with nogil:
        inside = round_seconds(&seconds[0], seconds.shape[0], limit, &nanos[0])
    return result if inside else None


def span_of(const int64_t[::1] times):
    """The least and the greatest, in one pass."""
    cdef int64_t least, most
    with nogil:
        find_span(&times[0], times.shape[0], &least, &most)
    return least, most


def place_times(const int64_t[::1] times, const int64_t[::1] cuts):
    """For each time, how many of the sorted `cuts` it has reached. It is fastest in order."""
    cdef Py_ssize_t i, place = 0, low, high, count = cuts.shape[0]
    cdef int64_t start = INT64_MAX, end = INT64_MIN
    result = np.empty(times.shape[0], np.int32)
    cdef int32_t[::1] places = result
    with nogil:
        for i in range(times.shape[0]):
            if times[i] < start or times[i] >= end:
                low, high = 0, count
                while low < high:
                    place = (low + high) >> 1
                    low, high = (place + 1, high) if cuts[place] <= times[i] else (low, place)
                place = low
                start = cuts[place - 1] if place else INT64_MIN
                end = cuts[place] if place < count else INT64_MAX
            places[i] = place
    return result
