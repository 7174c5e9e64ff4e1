# Single values of Python's and NumPy's own types, which can be read without running Python code.

cdef object NumpyArray = np.ndarray, NumpyTime = np.datetime64, Float32 = np.float32
cdef object NumpyInteger = np.integer, NumpyFloat = np.floating, NumpyBool = np.bool_
cdef object NumpyText = np.str_, NumpyTrue = np.True_, NumpyDuration = np.timedelta64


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
    cdef int overflow
    cdef long long whole
    if type(value) is float:
        return PyFloat_AS_DOUBLE(value)
    if type(value) is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        return NAN if overflow else whole
    if is_numpy(value, NumpyFloat) or is_numpy_integer(value):
        return value
    return NAN
