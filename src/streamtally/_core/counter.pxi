# The compiled bases of the tallies. Their methods finish the ordinary call without running any
# Python code between the first look at the state and the last change, so the GIL makes them
# atomic. Anything else (a new label, bad input, a guard that is held) goes to the Python
# subclass, which checks, explains and locks.

cdef double ORDINARY = 1e100  # a heavier weight goes to Python, where the window may refuse it


cdef extern from *:
    """
    #define method_for(kind, method) \\
        PyDescr_NewMethod((PyTypeObject *)(kind), ((PyMethodDescrObject *)(method))->d_method)
    """
    object method_for(object kind, object method)


def adopt_method(type kind not None, str name):
    """Make an inherited compiled method the class's own, which saves a fifth of a short call.

    CPython calls such a method directly only on an instance of the very class that holds it.
    """
    method = getattr(kind, name)
    if type(method) is type(list.append) and issubclass(kind, method.__objclass__):
        setattr(kind, name, method_for(kind, method))


cdef class Counter:
    cdef readonly Guard _guard
    cdef public Codebook _book
    cdef public Store _store
    cdef public dict _groups  # a store for each key, in a Grouped
    cdef public object _window
    cdef int64_t horizon  # times up to here are known not to lie too far in the future

    def __cinit__(self):
        self._guard = Guard()
        self._book = Codebook()
        self._store = Store(2)
        self.horizon = NEVER

    cdef inline bint find_time(self, t, int64_t* when) except -1:
        """False if the time is not plainly a good one. May run Python code."""
        when[0] = NEVER
        if not (self._store.timed if t is None else self._store.wants_time):
            return True
        return self.read_time(t, when)

    cdef bint read_time(self, t, int64_t* when) except -1:
        if t is None:
            when[0] = time.time_ns()
            return True
        when[0] = nanos_of(t)
        if when[0] == NEVER:
            when[0] = self._window._nanos(t)
        if when[0] > self.horizon:
            self.horizon = self._window._horizon()
        return when[0] <= self.horizon

    cdef bint add(self, Store store, y_true, other, double w, int64_t t) except -1:
        """Count an event whose labels are known, or do nothing and say so."""
        return False

    cdef inline bint try_update(self, y_true, other, w, t) except -1:
        cdef double weight = plain_number(w)
        cdef int64_t when
        return (
            0 <= weight <= ORDINARY and self.find_time(t, &when) and not self._guard.held
            and self.add(self._store, y_true, other, weight, when)
        )

    def _try_in_group(self, Counter pattern not None, key, y_true, other, w, t):
        """Count an ordinary event of a Grouped, if the group `key` exists."""
        cdef double weight = plain_number(w)
        cdef int64_t when
        cdef tuple parts = key if type(key) is tuple else (key,)
        if not (0 <= weight <= ORDINARY and self.find_time(t, &when)):
            return False
        if is_plain_key(parts) and not self._guard.held:
            return self.add_in_group(pattern, parts, y_true, other, weight, when)
        with self._guard:
            try:
                return self.add_in_group(pattern, parts, y_true, other, weight, when)
            except TypeError:  # The key cannot be hashed.
                return False

    cdef bint add_in_group(
        self, Counter pattern, tuple key, y_true, other, double w, int64_t t
    ) except -1:
        cdef Store store = self._groups.get(key), shared = self._store
        if store is None:
            return False
        if shared.timed:
            store.move_clock(shared.clock)
        if not pattern.add(store, y_true, other, w, t):
            return False
        if shared.timed:
            shared.move_clock(t)
        return True


cdef inline bint is_plain_key(tuple key) noexcept:
    """Whether looking it up runs no Python code."""
    for part in key:
        if type(part) is not str and type(part) is not int and part is not None:
            return False
    return True


cdef class PairCounter(Counter):
    cdef public object _pos_label

    cdef bint add(self, Store store, y_true, other, double w, int64_t t) except -1:
        cdef int64_t truth = self._book.code(y_true), guess = self._book.code(other), key
        cdef double sums[MAX_WIDTH]
        if truth < 0 or guess < 0:
            return False
        key = pair_key(truth, guess)
        if type(store) is Store and w > 0:  # With no window, nothing is to be decided.
            sums[0], sums[1] = w, w * w
            add_to_cell(get_cell(&store.view, key), 1, sums, 2)
        else:
            add_event(store, &key, 1, NULL, w, t)
        return True

    def update(self, y_true, y_pred, w=1.0, t=None):
        """Count one event of weight `w` at time `t`. If this raises, nothing has changed."""
        if not self.try_update(y_true, y_pred, w, t):
            self._update(y_true, y_pred, w, t)

    def update_many(self, y_true, y_pred, w=None, t=None):
        """Count a batch as `update` would count its rows in turn: all of them, or none.

        Columns are lists, NumPy arrays, pandas, Polars or Arrow columns, or CPU tensors.
        `w` and `t` are each a column or one value.
        """
        if w is not None or t is not None or not self._try_arrays(y_true, y_pred):
            self._update_many(y_true, y_pred, w, t)

    cpdef bint _try_arrays(self, y_true, y_pred) except -1:
        cdef Pairs pairs
        cdef int64_t when
        pairs.counts = NULL
        if self._store.ordered:
            return False
        try:
            if not count_arrays(y_true, y_pred, &pairs):
                return False
            self.find_time(None, &when)
            survey_pairs(&pairs)
            if not self._guard.held and self.put_pairs(&pairs, when):
                return True
            labels = [label for label in range(1 << pairs.shift) if pairs.used[label]]
            with self._guard:
                return self._try_admit(labels) and self.put_pairs(&pairs, when)
        finally:
            PyMem_RawFree(pairs.counts)

    cdef bint put_pairs(self, Pairs* pairs, int64_t t) except -1:
        """False, with nothing counted, if a label has no code."""
        cdef Py_ssize_t label
        cdef int32_t codes[WIDE]
        cdef Store store = self._store
        for label in range(1 << pairs.shift):
            codes[label] = self._book.small[label] if label < SMALL else self._book.code(label)
            if pairs.used[label] and codes[label] < 0:
                return False
        if not store.begin(t):
            store.too_old += pairs.rows
        elif store.factor > 0:
            if type(store) is Store and store.view.capacity < pairs.cells:
                grow_table(&store.view, pairs.cells)
            for label in range(1 << pairs.shift):
                put_line(store, pairs, label, codes)
        return True

    def _rate(self, Rate rate not None, average, pos_label, labels, zero_division):
        cdef Counts counts
        cdef int64_t code
        if labels is None and zero_division is None and type(average) is str:
            if self._guard.held:
                pass
            elif average == "binary":
                label = self._pos_label if pos_label is None else pos_label
                code = self._book.small[1] if label is None else self._book.code(label)
                if self._book.binary if label is None else code >= 0:
                    counts = against_rest(self._store.read(), code)
                    return rate.of(&counts, NAN)
            elif pos_label is None and average in ("macro", "weighted", "micro"):
                return average_of(self._store, len(self._book.labels), rate, average)
        return self._checked_rate(rate, average, pos_label, labels, zero_division)

    def accuracy(self):
        """The share of the weight in view that was predicted right; NaN if there is none."""
        if not self._guard.held:
            return accuracy_of(self._store.read())
        with self._guard:
            return accuracy_of(self._store.read())


cdef class ScoreCounter(Counter):
    cdef public Bins _bins, _bins32
    cdef public object _positive

    cdef int64_t key_of(self, value, int64_t high, bint positive, double* extras) except -2:
        """The key and the extra sums of a plain score that is on the scale, or else -1."""
        cdef Bins bins = self._bins32 if type(value) is Float32 else self._bins
        if not (type(value) is Float32 or type(value) is int or isinstance(value, float)):
            return -1
        cdef double score = plain_number(value)
        if bins is None or not bins.takes(score):
            return -1
        measure(score, positive, extras)
        return pair_key(high, bins.place(score))

    cdef bint add(self, Store store, y_true, other, double w, int64_t t) except -1:
        cdef double extras[3]
        cdef int64_t code = self._book.code(y_true), key = -1
        if code >= 0:
            key = self.key_of(other, code, code == self._book.code(self._positive), extras)
        if key < 0:
            return False
        add_event(store, &key, 1, extras, w, t)
        return True

    def update(self, y_true, y_score, w=1.0, t=None):
        """Count one event of weight `w` at time `t`. If this raises, nothing has changed."""
        if not self.try_update(y_true, y_score, w, t):
            self._update(y_true, y_score, w, t)
