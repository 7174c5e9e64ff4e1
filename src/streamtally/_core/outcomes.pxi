# The hits and the errors of each class, for a chart over time.


@cython.boundscheck(True)
def add_outcomes(
    double[:, :, ::1] sums not None,
    const int32_t[::1] series, const int64_t[::1] series_places not None,
    const int32_t[::1] truth not None, const int64_t[::1] truth_places not None,
    const int32_t[::1] guess not None, const int64_t[::1] guess_places not None,
    const double[::1] w,
):
    """Add events to the TP, FP and FN of each series and class, and then to their squares.

    A column's places say where in `sums` each of its codes is. With no `series`, all have code 0.
    """
    cdef Py_ssize_t i, own, actual, said, outcome
    cdef double weight = 1
    for i in range(truth.shape[0]):
        own = series_places[0 if series is None else series[i]]
        actual, said = truth_places[truth[i]], guess_places[guess[i]]
        if w is not None:
            weight = w[i]
        outcome = 0 if actual == said else 2
        sums[own, actual, outcome] += weight
        sums[own, actual, outcome + 3] += weight * weight
        if actual != said:  # A wrong event counts in both of its classes.
            sums[own, said, 1] += weight
            sums[own, said, 4] += weight * weight
