# The plain events of the tallies in which one event joins several cells.

cdef int64_t EVENT_KEY = INT64_MIN
cdef enum:
    FEW = 128  # cells of an event that fit on the stack; a larger one goes as a batch


cdef class SetCounter(Counter):
    """Takes two sets, or two dicts of bools. docs/format.md describes the keys."""

    cdef bint mention(self, label, on, int bit, int64_t* keys, Py_ssize_t* count) except -1:
        cdef int64_t code = self._book.code(label)
        cdef Py_ssize_t i = 1
        if code < 0 or type(on) is not bool:
            return False
        while i < count[0] and keys[i] >> 32 != code:
            i += 1
        if i == count[0]:
            keys[i] = pair_key(code, 0)
            count[0] += 1
        keys[i] |= bit if on is True else 0
        return True

    cdef bint mention_all(self, side, int bit, int64_t* keys, Py_ssize_t* count) except -1:
        if type(side) is dict:
            for label, on in (<dict>side).items():
                if not self.mention(label, on, bit, keys, count):
                    return False
        else:
            for label in side:
                if not self.mention(label, True, bit, keys, count):
                    return False
        return True

    cdef bint add(self, Store store, y_true, other, double w, int64_t t) except -1:
        cdef int64_t keys[FEW]
        cdef int64_t outcomes[4]
        cdef Py_ssize_t i, count = 1
        if not (
            is_label_set(y_true) and is_label_set(other) and len(y_true) + len(other) < FEW
            and self.mention_all(y_true, 2, keys, &count) and self.mention_all(other, 1, keys, &count)
        ):
            return False
        memset(outcomes, 0, sizeof(outcomes))
        for i in range(1, count):
            outcomes[keys[i] & 3] += 1
        keys[0] = EVENT_KEY | outcomes[3] << 42 | outcomes[1] << 21 | outcomes[2]
        add_event(store, keys, count, NULL, w, t)
        return True

    def update(self, y_true, y_pred, w=1.0, t=None):
        """Count one event of weight `w` at time `t`. If this raises, nothing has changed."""
        if not self.try_update(y_true, y_pred, w, t):
            self._update(y_true, y_pred, w, t)


cdef inline bint is_label_set(value) noexcept:
    return type(value) is set or type(value) is frozenset or type(value) is dict


cdef class ClassScoreCounter(ScoreCounter):
    """Takes a list or an array with a score for each label, or a dict of them all."""

    cdef bint add(self, Store store, y_true, other, double w, int64_t t) except -1:
        cdef int64_t keys[FEW]
        cdef double extras[3 * FEW]
        cdef Py_ssize_t i, classes = len(self._book.labels), truth = self._book.code(y_true)
        if truth < 0 or classes > FEW:
            return False
        if type(other) is dict and len(other) == classes:
            scores = [None] * classes
            for label, score in (<dict>other).items():
                i = self._book.code(label)
                if i < 0:
                    return False
                scores[i] = score
        elif type(other) is list or type(other) is NumpyArray and other.ndim == 1:
            scores = list(other)
        else:
            return False
        if len(scores) != classes:
            return False
        for i in range(classes):
            keys[i] = self.key_of(scores[i], 2 * i + (i == truth), i == truth, extras + 3 * i)
            if keys[i] < 0:
                return False
        add_event(store, keys, classes, extras, w, t)
        return True
