# Single values of Python's and NumPy's own types, which can be read without running Python code.

cdef object NumpyArray = np.ndarray, NumpyTime = np.datetime64, Float32 = np.float32
cdef object NumpyInteger = np.integer, NumpyFloat = np.floating, NumpyBool = np.bool_
cdef object NumpyText = np.str_, NumpyTrue = np.True_, NumpyDuration = np.timedelta64

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030C0000
    #define is_short(n) PyUnstable_Long_IsCompact((PyLongObject *)(n))
    #define short_value(n) PyUnstable_Long_CompactValue((PyLongObject *)(n))
    #else
    #define is_short(n) ((size_t)(Py_SIZE(n) + 1) < 3)
    #define short_value(n) (Py_SIZE(n) * (Py_ssize_t)((PyLongObject *)(n))->ob_digit[0])
    #endif
    """
    # Read an int of one digit in place: a call into Python costs a tenth of a whole update.
    bint is_short(object n) noexcept
    Py_ssize_t short_value(object n) noexcept


cdef inline bint is_numpy(value, kind) noexcept:
    """A NumPy scalar itself: a subclass written in Python could give up the GIL when read."""
    return (
        PyObject_TypeCheck(value, <PyTypeObject*>kind)
        and not Py_TYPE(value).tp_flags & Py_TPFLAGS_HEAPTYPE
    )


cdef inline bint is_numpy_integer(value) noexcept:
    return is_numpy(value, NumpyInteger) and type(value) is not NumpyDuration


cdef inline double plain_number(value) except? -1:
    """The value of a Python or NumPy number; NaN for anything else."""
    return PyFloat_AS_DOUBLE(value) if type(value) is float else other_number(value)


cdef double other_number(value) except? -1:
    cdef int overflow
    cdef long long whole
    if type(value) is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        return NAN if overflow else whole
    if is_numpy(value, NumpyFloat) or is_numpy_integer(value):
        return value
    return NAN
