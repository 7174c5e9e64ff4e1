# A sparse table of cells: the cells lie side by side, and a hash index points into them.

cdef enum:
    MAX_WIDTH = 5  # a cell has the weight and its square, and either no more sums or three

cdef struct Cell:
    int64_t key
    int64_t n  # events; at 0 the cell is dead: its sums are 0 and it goes at the next growth
    # `width` doubles follow

cdef struct Table:
    char* cells
    int32_t* index  # 4 slots per cell of capacity; a slot holds a position + 1, or 0
    int32_t size
    int32_t capacity
    int32_t ordered  # this many leading cells are in key order
    int32_t width


cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    static inline void prefer_huge_pages(void *memory, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t skipped = -(uintptr_t)memory % 4096;
        if (size >= 1 << 22) madvise((char *)memory + skipped, size - skipped, MADV_HUGEPAGE);
    #endif
    }
    """
    # As NumPy does for large arrays: a fault for every 4 kB costs more than filling them.
    void prefer_huge_pages(void* memory, size_t size) noexcept


cdef int out_of_memory() except -1 with gil:
    raise MemoryError


cdef inline void* allocate(size_t count, size_t size) except NULL nogil:
    cdef void* memory = PyMem_RawCalloc(count, size)
    if memory == NULL:
        out_of_memory()
    prefer_huge_pages(memory, count * size)
    return memory


cdef object room_for(Py_ssize_t count, room):
    """An array of `count` int64: the start of `room`, if that is given and long enough."""
    return np.empty(count, np.int64) if room is None or len(room) < count else room[:count]


cdef inline double* sums_of(Cell* cell) noexcept nogil:
    return <double*>(cell + 1)


cdef inline size_t cell_size(Table* table) noexcept nogil:
    return sizeof(Cell) + table.width * sizeof(double)


cdef inline Cell* cell_at(Table* table, Py_ssize_t position) noexcept nogil:
    return <Cell*>(table.cells + position * cell_size(table))


cdef inline void add_to_cell(Cell* cell, int64_t n, const double* sums, int width) noexcept nogil:
    cdef int j
    cell.n += n
    sums_of(cell)[0] += sums[0]
    sums_of(cell)[1] += sums[1]
    if width > 2:
        for j in range(2, MAX_WIDTH):
            sums_of(cell)[j] += sums[j]


cdef inline void clear_cell(Table* table, Cell* cell) noexcept nogil:
    cell.n = 0
    memset(sums_of(cell), 0, table.width * sizeof(double))


cdef inline uint64_t first_slot(Table* table, int64_t key) noexcept nogil:
    cdef uint64_t mask = 4 * <uint64_t>table.capacity - 1
    cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    if table.capacity == 4:  # So the four cells of two classes never collide.
        return (<uint64_t>key + 4 * (<uint64_t>key >> 32)) & mask
    return ((mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9ULL >> 32) & mask


cdef inline int32_t* slot_of(Table* table, int64_t key) noexcept nogil:
    """The slot that points at `key`, or the empty one where it belongs."""
    cdef uint64_t at = first_slot(table, key), mask = 4 * <uint64_t>table.capacity - 1
    while table.index[at] and cell_at(table, table.index[at] - 1).key != key:
        at = (at + 1) & mask
    return table.index + at


cdef inline int32_t* likely_slot(Table* table, int64_t key) noexcept nogil:
    return table.index + first_slot(table, key) if table.size else NULL


cdef inline char* likely_cell(Table* table, int64_t key) noexcept nogil:
    """Only to be fetched ahead: it may be no cell at all."""
    return <char*>cell_at(table, likely_slot(table, key)[0] - 1) if table.size else <char*>table


cdef inline Cell* find_cell(Table* table, int64_t key) noexcept nogil:
    if table.size == 0:
        return NULL
    cdef int32_t position = slot_of(table, key)[0]
    return cell_at(table, position - 1) if position else NULL


cdef inline Cell* get_cell(Table* table, int64_t key) except NULL nogil:
    """The cell of `key`, made if need be. The pointer holds until the next call."""
    cdef Cell* cell = find_cell(table, key)
    return cell if cell != NULL else new_cell(table, key)


cdef Cell* new_cell(Table* table, int64_t key) except NULL nogil:
    if table.size == table.capacity:
        grow_table(table)
    if table.ordered == table.size:  # Keys that come in order need no sorting later.
        table.ordered += table.size == 0 or cell_at(table, table.size - 1).key < key
    cdef Cell* cell = cell_at(table, table.size)
    cell.key = key
    clear_cell(table, cell)
    table.size += 1
    slot_of(table, key)[0] = table.size
    return cell


cdef Py_ssize_t live_cells(Table* table) noexcept nogil:
    cdef Py_ssize_t i, live = 0
    for i in range(table.size):
        live += cell_at(table, i).n != 0
    return live


cdef int grow_table(Table* table, Py_ssize_t least=0) except -1 nogil:
    """Shed the dead cells, and make room for twice the live ones, and `least` cells at least."""
    cdef Py_ssize_t i, live = live_cells(table), capacity = 4
    cdef size_t size = cell_size(table)
    while capacity < max(2 * live, least):
        capacity *= 2
    if capacity > 1 << 30:
        out_of_memory()
    cdef Table old = table[0]
    table.cells = <char*>allocate(capacity, size + 4 * sizeof(int32_t))
    table.index = <int32_t*>(table.cells + capacity * size)
    table.capacity = capacity
    table.size = table.ordered = 0
    for i in range(old.size):
        if cell_at(&old, i).n:
            memcpy(cell_at(table, table.size), cell_at(&old, i), size)
            table.size += 1
            table.ordered += i < old.ordered
    PyMem_RawFree(old.cells)
    index_table(table)
    return 0


cdef void index_table(Table* table) noexcept nogil:
    cdef int32_t i
    memset(table.index, 0, 4 * sizeof(int32_t) * table.capacity)
    for i in range(table.size):
        slot_of(table, cell_at(table, i).key)[0] = i + 1


cdef void empty_table(Table* table) noexcept nogil:
    PyMem_RawFree(table.cells)
    table.cells = NULL
    table.size = table.capacity = table.ordered = 0


cdef int by_key(const void* a, const void* b) noexcept nogil:
    return ((<Cell*>a).key > (<Cell*>b).key) - ((<Cell*>a).key < (<Cell*>b).key)


cdef int order_table(Table* table) except -1 nogil:
    """Put the cells in key order, so that the rounding of a read does not depend on history."""
    cdef Py_ssize_t old = table.ordered, new = table.size - old
    if new == 0:
        return 0
    cdef size_t size = cell_size(table)
    cdef char* tail = <char*>allocate(new, size)
    memcpy(tail, cell_at(table, old), new * size)
    qsort(tail, new, size, by_key)
    while new:
        if old and cell_at(table, old - 1).key > (<Cell*>(tail + (new - 1) * size)).key:
            old -= 1
            memcpy(cell_at(table, old + new), cell_at(table, old), size)
        else:
            new -= 1
            memcpy(cell_at(table, old + new), tail + new * size, size)
    PyMem_RawFree(tail)
    table.ordered = table.size
    index_table(table)
    return 0
