# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False, binding=False
# cython: embedsignature=True, embedsignature.format=clinic
"""The counting core. It counts and nothing else: policy and messages live in Python.

The parts are included into one extension so that the C compiler can inline across them.
"""

cimport cython
from cpython cimport datetime as dt
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_FromStringAndSize
from cpython.bytes cimport PyBytes_GET_SIZE
from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree, PyMem_RawMalloc
from cpython.number cimport PyNumber_Index
from cpython.object cimport Py_TPFLAGS_HEAPTYPE, Py_TYPE
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pythread cimport PyThread_tss_create, PyThread_tss_get, PyThread_tss_set
from libc.float cimport DBL_MAX
from libc.math cimport M_LN2, NAN, exp, exp2, fabs, frexp, isnan, ldexp, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memmove, memset

import os
import threading
import time
from datetime import UTC

import numpy as np

dt.import_datetime()

cdef extern from "vectors.h" nogil:
    const double EARLIEST, LATEST, ALIKE
    void prefetch(const void* address) noexcept
    int64_t nanos_of_seconds(double t) noexcept
    void convert_seconds(const double* t, Py_ssize_t count, int64_t* out) noexcept
    void find_span(const int64_t* t, Py_ssize_t count, int64_t* least, int64_t* most) noexcept
    enum: LANES, STEP
    ctypedef struct Pool:
        double w, w2
        int64_t n
    void exponents_of_ticks(
        const int64_t* t, Py_ssize_t count, int64_t origin, double slope, double* out
    ) noexcept
    void exponents_of_seconds(const double* t, double slope, double* out, int64_t* span) noexcept
    void decay_factors(
        double* out, Py_ssize_t count, double factor, bint alike, const int64_t* next
    ) noexcept
    void place_keys(const int64_t* keys, Py_ssize_t count, int shift, uint32_t* out) noexcept
    bint pool_pairs(
        const uint64_t* y, const uint64_t* p, const int64_t* t, const double* w, int shift,
        Pool* pools,
    ) noexcept
    void count_binary_keys(const int64_t* keys, Py_ssize_t count, Pool* pools) noexcept
    bint count_binary(const uint64_t* y, const uint64_t* p, Pool* pools) noexcept
    bint weigh_binary(const uint64_t* y, const uint64_t* p, const double* w, Pool* pools) noexcept
    void measure(double score, double positive, double* out) noexcept
    void measure_all(
        const double* scores, const uint8_t* positive, Py_ssize_t count, double* out
    ) noexcept

ctypedef fused bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

include "scalars.pxi"
include "table.pxi"
include "times.pxi"
include "store.pxi"
include "periods.pxi"
include "decay.pxi"
include "last.pxi"
include "batch.pxi"
include "codebook.pxi"
include "factorize.pxi"
include "lines.pxi"
include "cells.pxi"
include "epochs.pxi"
include "pairs.pxi"
include "timed.pxi"
include "bins.pxi"
include "rates.pxi"
include "guard.pxi"
include "counter.pxi"
include "several.pxi"
include "dicts.pxi"
include "pending.pxi"
include "messages.pxi"
include "saving.pxi"
include "outcomes.pxi"
