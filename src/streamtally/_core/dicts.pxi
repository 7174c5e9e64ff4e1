# The loops over events that are dicts, which a monitor runs for every event.

cdef class DictTaker:
    """Picks columns out of events. A subclass says which, and how to copy what is not plain."""

    cdef public dict _columns  # for each key so far, the column that it is, or None
    cdef public set _plain  # the types whose values cannot change
    cdef public list _paths  # if there are any, `_take_paths` finds the columns inside others

    def take(self, event):
        """The event's wanted columns, as values that no later change to the event can reach."""
        cdef dict row = {}
        cdef PyObject* known
        cdef bint usual
        for key, value in event.items():
            known = PyDict_GetItemWithError(self._columns, key)
            name = self._column_of(key) if known == NULL else <object>known
            if name is None:
                continue
            usual = type(value) is int or type(value) is float or type(value) is str
            if not (usual or type(value) in self._plain):
                value = self._copy(name, value)
            # Of two keys for one column, the one that is spelled as the column wins.
            if row.setdefault(name, value) is not value and name == key:
                row[name] = value
        if self._paths:
            self._take_paths(event, row)
        return row


def columns_of(events, names):
    """For each name, a list of its value in each of the dicts, or None where one lacks it."""
    cdef Py_ssize_t row, i, count = len(events)
    cdef dict event, columns = {name: [None] * count for name in names}
    cdef list keys = list(columns), lists = list(columns.values())
    for row in range(count):
        event = events[row]
        for i in range(len(keys)):
            (<list>lists[i])[row] = event.get(keys[i])
    return columns


def keys_of(events):
    """The set of all the dicts' keys."""
    cdef set keys = set()
    cdef list before = []  # Most dicts have the very keys of the one before, in the same order.
    cdef dict event
    cdef Py_ssize_t i
    for event in events:
        for i, key in enumerate(event):
            if i == len(before) or before[i] is not key:
                keys.add(key)
                before[i : i + 1] = [key]
    return keys
