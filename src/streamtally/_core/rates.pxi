# The reads that people call after every event.

cdef struct Counts:
    double tp, fp, fn, tn
    double support  # the weight of this row in a weighted average


@cython.final
cdef class Rate:
    """`tp / (tp + per_fn * fn + per_fp * fp)`, or with `tn` in place of `tp`."""

    cdef readonly double per_fn, per_fp
    cdef readonly bint of_negatives

    def __init__(self, double per_fn, double per_fp, bint of_negatives=False):
        self.per_fn, self.per_fp, self.of_negatives = per_fn, per_fp, of_negatives

    def __reduce__(self):
        return Rate, (self.per_fn, self.per_fp, self.of_negatives)

    cdef inline double of(self, const Counts* counts, double undefined) noexcept nogil:
        cdef double hits = counts.tn if self.of_negatives else counts.tp
        cdef double tries = hits + self.per_fn * counts.fn + self.per_fp * counts.fp
        return hits / tries if tries > 0 else undefined

    cdef double micro(self, const Counts* rows, Py_ssize_t count, double undefined) noexcept nogil:
        cdef Counts total = Counts(0, 0, 0, 0, 0)
        cdef Py_ssize_t i
        for i in range(count):
            total.tp += rows[i].tp
            total.fp += rows[i].fp
            total.fn += rows[i].fn
            total.tn += rows[i].tn
        return self.of(&total, undefined)

    cdef double mean(
        self, const Counts* rows, Py_ssize_t count, bint weighted, double undefined
    ) noexcept nogil:
        """As in scikit-learn: NaN rows are left out, and weights that are all 0 are ignored."""
        cdef double value, weight, total = 0, weights = 0
        cdef Py_ssize_t i
        for i in range(count):
            value = self.of(rows + i, undefined)
            if not isnan(value):
                weight = rows[i].support if weighted else 1
                total += weight * value
                weights += weight
        if weights > 0:
            return total / weights
        return self.mean(rows, count, False, undefined) if weighted else NAN

    def over(self, const double[:, ::1] counts, average, double undefined):
        """The rate of rows of (tp, fp, fn, tn, support): their average, or each if None."""
        if counts.shape[1] != 5:
            raise ValueError("rows of five numbers are needed")
        cdef const Counts* rows = <const Counts*>&counts[0, 0]
        cdef Py_ssize_t i, count = counts.shape[0]
        cdef double[::1] each
        if average == "micro":
            return self.micro(rows, count, undefined)
        if average is not None:
            return self.mean(rows, count, average == "weighted", undefined)
        each = result = np.empty(count)
        for i in range(count):
            each[i] = self.of(rows + i, undefined)
        return result


cdef Counts against_rest(Table* table, int64_t code) noexcept nogil:
    cdef double sums[4]
    cdef Py_ssize_t i
    cdef Cell* cell
    memset(sums, 0, sizeof(sums))
    for i in range(table.size):
        cell = cell_at(table, i)
        sums[(cell.key >> 32 != code) + 2 * (<uint32_t>cell.key != code)] += sums_of(cell)[0]
    return Counts(sums[0], sums[1], sums[2], sums[3], sums[0] + sums[2])


cdef double fill_margins(Table* table, Counts* rows, Py_ssize_t classes) noexcept nogil:
    """Count every class against the rest, into zeroed rows, and give the total."""
    cdef Py_ssize_t i, truth, guess
    cdef Cell* cell
    cdef double w, before = 0, after = 0
    for i in range(table.size):
        cell = cell_at(table, i)
        if cell.n:
            truth, guess, w = cell.key >> 32, <uint32_t>cell.key, sums_of(cell)[0]
            if truth == guess:
                rows[truth].tp = w
            else:
                rows[truth].fn += w
                rows[guess].fp += w
    # Add up the other classes; taking this one from the total would lose a small remainder.
    for i in range(classes):
        rows[i].support = rows[i].tp + rows[i].fn
        rows[i].tn = before
        before += rows[i].support
    for i in range(classes - 1, -1, -1):
        rows[i].tn = max(rows[i].tn + after - rows[i].fp, 0.0)
        after += rows[i].support
    return before


cdef inline bint in_view(const Counts* row, double least) noexcept nogil:
    return row.support + row.fp > 0 and row.support + row.fp >= least


def counts_of(Store store not None, int64_t code):
    """(tp, fp, fn, tn, support) of one class of a store of pairs, before `scale`."""
    cdef Counts counts = against_rest(store.read(), code)
    return counts.tp, counts.fp, counts.fn, counts.tn, counts.support


def margins_of(Store store not None, Py_ssize_t classes):
    """Those five numbers for each code, and which codes are in view."""
    counts, shown = np.zeros((classes, 5)), np.empty(classes, np.bool_)
    cdef double[:, ::1] numbers = counts
    cdef uint8_t[::1] flags = shown.view(np.uint8)
    cdef Counts* rows = <Counts*>&numbers[0, 0]
    cdef double total = fill_margins(store.read(), rows, classes)
    cdef Py_ssize_t i
    for i in range(classes):
        flags[i] = in_view(rows + i, store.floor * total)
    return counts, shown


cdef double average_of(Store store, Py_ssize_t classes, Rate rate, str average) except? -1:
    cdef Table* table = store.read()
    cdef Counts* rows = <Counts*>allocate(classes + 1, sizeof(Counts))
    cdef double result, total = fill_margins(table, rows, classes)
    cdef Py_ssize_t i, count = 0
    for i in range(classes):
        if in_view(rows + i, store.floor * total):
            rows[count] = rows[i]
            count += 1
    if average == "micro":
        result = rate.micro(rows, count, NAN)
    else:
        result = rate.mean(rows, count, average == "weighted", 0)
    PyMem_RawFree(rows)
    return result


cdef double accuracy_of(Table* table) noexcept nogil:
    cdef double right = 0, wrong = 0
    cdef Py_ssize_t i
    cdef Cell* cell
    for i in range(table.size):
        cell = cell_at(table, i)
        if cell.key >> 32 == <uint32_t>cell.key:
            right += sums_of(cell)[0]
        else:
            wrong += sums_of(cell)[0]
    return right / (right + wrong) if right + wrong > 0 else NAN


def agreement(const double[:, ::1] counts, double floor):
    """Balanced accuracy, MCC and kappa, from each class's row of (tp, fp, fn, tn, support).

    Balanced accuracy passes over a class whose share of the truth is at most `floor`.
    """
    cdef const Counts* rows = <const Counts*>&counts[0, 0]
    cdef Py_ssize_t i, classes = 0
    cdef int power
    cdef double total = 0, recalls = 0, covariance = 0, chance = 0
    cdef double truth, said, truths = 0, saids = 0, truth_pairs = 0, said_pairs = 0
    if counts.shape[1] != 5:
        raise ValueError("rows of five numbers are needed")
    for i in range(counts.shape[0]):
        total += rows[i].support
    # Scaling by a power of two is exact, and keeps products of huge or tiny weights in range.
    frexp(total, &power)
    for i in range(counts.shape[0]):
        if rows[i].support > floor * total:
            recalls += rows[i].tp / rows[i].support
            classes += 1
        covariance += ldexp(rows[i].tp, -power) * ldexp(rows[i].tn, -power)
        covariance -= ldexp(rows[i].fp, -power) * ldexp(rows[i].fn, -power)
        # Sums over pairs of unlike classes are exactly 0 for one class; total less own is not.
        truth, said = ldexp(rows[i].support, -power), ldexp(rows[i].tp + rows[i].fp, -power)
        truth_pairs += 2 * truth * truths
        said_pairs += 2 * said * saids
        chance += truth * saids + said * truths
        truths += truth
        saids += said
    cdef double spread = sqrt(truth_pairs * said_pairs)
    return (
        recalls / classes if classes else NAN,
        max(-1.0, min(covariance / spread, 1.0)) if spread > 0 else NAN,
        min(covariance / chance, 1.0) if chance > 0 else NAN,
    )
