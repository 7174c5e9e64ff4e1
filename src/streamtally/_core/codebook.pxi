# Labels and their codes.

cdef enum:
    SMALL = 128  # labels from 0 up to here are looked up by position

@cython.final
cdef class Codebook:
    """Gives each label the next code. The caller checks labels and brings them to int or str."""

    cdef readonly list labels
    cdef dict codes
    cdef int32_t small[SMALL]
    cdef readonly bint binary  # the labels are within {0, 1} or {-1, 1}

    def __cinit__(self):
        self.reset([])

    def __len__(self):
        return len(self.labels)

    def reset(self, labels):
        self.labels, self.codes, self.binary = [], {}, True
        memset(self.small, -1, sizeof(self.small))
        for label in labels:
            self.add(label)

    cpdef Py_ssize_t add(self, label) except -1:
        """The code of `label`, which is new if the label is."""
        cdef Py_ssize_t code = self.codes.setdefault(label, len(self.labels))
        if code == len(self.labels):
            self.labels.append(label)
            if type(label) is int and 0 <= label < SMALL:
                self.small[<int>label] = code
            self.binary = self.binary and (
                self.codes.keys() <= {0, 1} or self.codes.keys() <= {-1, 1}
            )
        return code

    cdef inline Py_ssize_t code(self, label) except -2:
        """The code of a known label of a plain type, else -1. Never runs Python code."""
        if type(label) is int and is_short(label) and <size_t>short_value(label) < SMALL:
            return self.small[short_value(label)]
        return self.other_code(label)

    cdef Py_ssize_t other_code(self, label) except -2:
        if type(label) is bool:
            return self.small[label is True]
        if type(label) is not str and type(label) is not int and type(label) is not float:
            return self.numpy_code(label)
        cdef PyObject* found = PyDict_GetItemWithError(self.codes, label)
        return -1 if found == NULL else <Py_ssize_t><object>found

    cdef Py_ssize_t numpy_code(self, label) except -2:
        if type(label) is NumpyBool:
            return self.small[label is NumpyTrue]
        if is_numpy_integer(label):
            return self.code(PyNumber_Index(label))
        if is_numpy(label, NumpyFloat):
            if isinstance(label, float):
                return self.code(PyFloat_AS_DOUBLE(label))
            return self.code(float(label)) if label.itemsize <= 8 else -1
        return self.codes.get(label, -1) if type(label) is NumpyText else -1

    def find(self, label):
        return self.code(label)

    def find_all(self, values):
        """The code of each value, and how many of them are -1."""
        result = np.empty(len(values), np.int64)
        cdef int64_t[::1] codes = result
        cdef Py_ssize_t i, unknown = 0
        for i in range(codes.shape[0]):
            codes[i] = self.code(values[i])
            unknown += codes[i] < 0
        return result, unknown
