# Scores to bins.

cdef double SLACK = 0.001  # how far outside [0, 1] a probability is clipped, not refused


cdef inline int64_t rank_of(double score) noexcept nogil:
    """An integer that orders as the float does: its sign, exponent and ten leading bits."""
    cdef int64_t raw
    memcpy(&raw, &score, 8)
    return (raw & INT64_MAX) >> 42


@cython.final
cdef class Bins:
    """Bin `i` holds the scores from `edges[i]` up to the next edge. Edges may repeat."""

    cdef const double[::1] edges
    cdef readonly bint probability
    # Both schemes are near logarithmic in the distance from an end (or from 0), so the leading
    # bits of that distance, on either side, lead to within a step or two of the bin.
    cdef int32_t[:, ::1] guide
    cdef int64_t lowest, highest

    def __init__(self, edges, bint probability):
        self.edges = np.append(edges, np.inf)
        self.probability = probability
        self.lowest = rank_of(1e-10 if probability else 1e-31)
        self.highest = rank_of(0.5 if probability else 1e31)
        distances = (np.arange(self.lowest, self.highest + 1) << 42).view(np.float64)
        sides = [distances, 1 - distances] if probability else [-distances, distances]
        self.guide = (np.searchsorted(edges, sides, side="right") - 1).astype(np.int32)

    cdef inline bint takes(self, double score) noexcept nogil:
        return -SLACK <= score <= 1 + SLACK if self.probability else fabs(score) <= DBL_MAX

    cdef inline int64_t place(self, double score) noexcept nogil:
        """The bin of a score that is taken."""
        return self.settle(score, self.guess(score))

    cdef inline int64_t guess(self, double score) noexcept nogil:
        cdef double distance = score
        cdef bint upper = score > 0
        if self.probability:
            score = min(max(score, 0.0), 1.0)
            upper, distance = score > 0.5, 0.5 - fabs(score - 0.5)
        cdef int64_t rank = min(max(rank_of(distance), self.lowest), self.highest)
        return self.guide[<int>upper, rank - self.lowest]

    cdef inline int64_t settle(self, double score, int64_t at) noexcept nogil:
        """The bin of a score, by steps from any other. The first step needs no branch."""
        score = max(score, self.edges[0])
        at += <int>(self.edges[at + 1] <= score) - <int>(self.edges[at] > score)
        while self.edges[at + 1] <= score:
            at += 1
        while self.edges[at] > score:
            at -= 1
        return at

    def place_all(
        self, const double[::1] scores, const int64_t[::1] high, const uint8_t[::1] positive
    ):
        """(keys, extras, -1), where a key is `high` and the bin; or the first refused row last."""
        cdef Py_ssize_t i, refused = -1, count = scores.shape[0]
        if high.shape[0] != count or positive.shape[0] != count:
            raise ValueError("columns of unequal length")
        key_array = np.empty(count, np.int64)
        extra_array = np.empty((count, 3 if self.probability else 0))
        cdef int64_t[::1] keys = key_array
        cdef double[:, ::1] extras = extra_array
        with nogil:
            for i in range(count):
                if not self.takes(scores[i]):
                    refused = i
                    break
                keys[i] = self.guess(scores[i])
            # A loop of its own, since short chains of loads overlap and a long one does not.
            for i in range(count if refused < 0 else 0):
                keys[i] = pair_key(high[i], self.settle(scores[i], keys[i]))
            if self.probability:
                measure_all(&scores[0], &positive[0], count, &extras[0, 0])
        return key_array, extra_array, refused
