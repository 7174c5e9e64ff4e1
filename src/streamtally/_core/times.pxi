# Times are integer nanoseconds since the epoch, so that period edges are exact.

cdef int64_t NEVER = INT64_MIN
cdef int64_t SECOND = 1_000_000_000

NO_TIME = NEVER
TIME_RANGE = (EARLIEST, LATEST)


cdef inline int64_t floor_div(int64_t a, int64_t b) noexcept nogil:
    return a // b - (a % b < 0)


cdef inline int64_t capped_sum(int64_t t, int64_t duration) noexcept nogil:
    return INT64_MAX if t > INT64_MAX - duration else t + duration


cdef int64_t nanos_of_datetime(t) except? -1:
    cdef int64_t year = dt.datetime_year(t), month = dt.datetime_month(t)
    if month < 3:  # count years from March, so that a leap day comes last
        year -= 1
        month += 12
    cdef int64_t days = (
        365 * year + year // 4 - year // 100 + year // 400
        + (153 * (month - 3) + 2) // 5 + dt.datetime_day(t) - 719_469
    )
    cdef int64_t seconds = (
        days * 86_400 + dt.datetime_hour(t) * 3600 + dt.datetime_minute(t) * 60
        + dt.datetime_second(t)
    )
    cdef int64_t micros = dt.datetime_microsecond(t)
    zone = dt.datetime_tzinfo(t)
    if zone is not None and zone is not UTC:
        offset = t.utcoffset()
        if offset is not None:
            seconds -= <int64_t>dt.timedelta_days(offset) * 86_400 + dt.timedelta_seconds(offset)
            micros -= dt.timedelta_microseconds(offset)
    return seconds * SECOND + micros * 1000 if EARLIEST <= seconds <= LATEST else NEVER


cdef extern from *:
    """
    typedef struct { PyObject_HEAD int64_t ticks; int unit, multiple; } Datetime64;
    """
    # NumPy's PyDatetimeScalarObject, which is part of its stable interface. Asking a scalar for its
    # dtype would make a new one, at the cost of ten updates.
    ctypedef struct Datetime64:
        int64_t ticks
        int unit, multiple


cdef inline Datetime64* fields_of(t) noexcept:
    return <Datetime64*><PyObject*>t


cdef dict NANOS_PER_TICK = {
    fields_of(t).unit: 1000 ** power
    for power, t in enumerate([np.datetime64(0, unit) for unit in ("ns", "us", "ms", "s")])
}


cdef int64_t tick_of(t) except -1:
    """The unit of a datetime64 in nanoseconds; 0 for an unusual one."""
    return NANOS_PER_TICK.get(fields_of(t).unit, 0) if fields_of(t).multiple == 1 else 0


cdef int64_t nanos_of_datetime64(t) except? -1:
    cdef int64_t ticks = fields_of(t).ticks, size = tick_of(t)
    return ticks * size if size and EARLIEST <= ticks / 1e9 * size <= LATEST else NEVER


cpdef int64_t nanos_of(t) except? -1:
    """A time of one of the usual types as nanoseconds; NO_TIME for anything else."""
    cdef int overflow
    cdef int64_t seconds, nanos
    if isinstance(t, float):
        return nanos_of_seconds(PyFloat_AS_DOUBLE(t))
    if type(t) is int or is_numpy_integer(t):
        seconds = PyLong_AsLongLongAndOverflow(t, &overflow)
        return seconds * SECOND if not overflow and EARLIEST <= seconds <= LATEST else NEVER
    if dt.PyDateTime_CheckExact(t):
        return nanos_of_datetime(t)
    # A pandas Timestamp, unless its year is one that the datetime beneath it cannot hold.
    if dt.PyDateTime_Check(t) and t.year == dt.datetime_year(t):
        nanos = nanos_of_datetime(t)
        return NEVER if nanos == NEVER else nanos + <int64_t>getattr(t, "nanosecond", 0)
    return nanos_of_datetime64(t) if type(t) is NumpyTime else NEVER


def seconds_to_nanos(const double[::1] seconds, room=None):
    """A column of epoch seconds as nanoseconds; NO_TIME where out of range or NaN."""
    result = room_for(seconds.shape[0], room)
    cdef int64_t[::1] out = result
    with nogil:
        convert_seconds(&seconds[0], seconds.shape[0], &out[0])
    return result
