# The lock of a tally, and what keeps a fork from catching another thread inside one.
#
# A child has only the thread that forked. Any other would leave it a lock that nobody releases,
# and perhaps half of a batch. So a fork shuts a gate, and waits until the others have come out.

cdef double FORK_PATIENCE = 10.0  # seconds, since one of them may be waiting for the forking thread

cdef Py_ssize_t entries = 0  # into any guard, by all threads, that have not been left
cdef Py_tss_t own_entries_key
cdef bint forking = False
cdef int era = 0  # goes up in the child of a fork that ran out of patience
cdef object gate = threading.RLock()

if PyThread_tss_create(&own_entries_key):
    raise MemoryError


cdef inline Py_ssize_t own_entries() noexcept:
    return <Py_ssize_t>PyThread_tss_get(&own_entries_key)


cdef inline void count_entries(Py_ssize_t change) noexcept:
    global entries
    entries += change
    PyThread_tss_set(&own_entries_key, <void*>(own_entries() + change))


@cython.final
cdef class Guard:
    """A re-entrant lock that the compiled paths can see without taking it. It survives a fork."""

    cdef object acquire, release
    cdef int held
    cdef int users  # the entries that hold it or wait for it
    cdef int era  # in which it was last entered

    def __cinit__(self):
        lock = threading.RLock()
        self.acquire, self.release = lock.acquire, lock.release

    def __enter__(self):
        if forking and not own_entries():
            gate.acquire()
            gate.release()
        if self.users and self.era != era:
            raise RuntimeError(
                "Another thread was using this object when the process forked, so the copy may "
                "be half changed. Fork when it is idle, or start the process with 'spawn'."
            )
        self.era = era
        self.users += 1
        count_entries(1)
        try:
            self.acquire()
        except BaseException:
            self.users -= 1
            count_entries(-1)
            raise
        self.held += 1

    def __exit__(self, kind, error, traceback):
        self.held -= 1
        self.release()
        self.users -= 1
        count_entries(-1)


def _before_fork():
    global forking
    gate.acquire()
    forking = True
    deadline = time.monotonic() + FORK_PATIENCE
    while entries > own_entries() and time.monotonic() < deadline:
        time.sleep(0.0005)


def _after_fork_in_parent():
    global forking
    forking = False
    gate.release()


def _after_fork_in_child():
    global entries, era, forking, gate
    era += entries > own_entries()
    entries, forking, gate = own_entries(), False, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
