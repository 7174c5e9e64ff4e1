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
        for key, value in event.items():
            known = PyDict_GetItemWithError(self._columns, key)
            name = self._column_of(key) if known == NULL else <object>known
            if name is not None and (name not in row or name == key):
                row[name] = value if type(value) in self._plain else self._copy(name, value)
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
