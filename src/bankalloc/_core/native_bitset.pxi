# A set of 32-bit numbers: the native engine's record of which slots are taken.
#
# It is a radix tree with 16 children a node. A leaf's children are 64-bit words, with a bit for
# each number. Every node has two bits for each child: "used", if the child holds any number, and
# "full", if it holds all that it could. So a search for a number that is absent, or present,
# goes straight to it.
#
# A node with one child is left out, and its parent points to that child. Each node therefore
# says which numbers it covers. This keeps the tree as shallow as its contents allow, and a lone
# number costs at most one leaf and one inner node. A 64-way tree would be a little faster, but
# four times as large where numbers are scattered.
#
# Nothing here can fail. Adding a number takes up to two nodes from a pool that the caller has
# filled, and removing one puts up to two back.

cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static inline unsigned lowest_bit(unsigned long long bits) {
        unsigned long index;
        _BitScanForward64(&index, bits);
        return index;
    }
    #else
    #define lowest_bit(bits) ((unsigned)__builtin_ctzll(bits))
    #endif
    """
    unsigned lowest_bit(uint64_t bits) noexcept

cdef enum:
    LEAF = 6  # The shift of a leaf: each of its words has 2**6 bits.
    LEVEL = 4  # What each level adds to the shift.
    MAX_DEPTH = 8
    ALL_CHILDREN = 0xFFFF

cdef union Child:
    uint64_t word
    Node *node

cdef struct Node:
    uint32_t base  # The first number that it covers.
    uint16_t used
    uint16_t full
    uint32_t shift  # Each child covers 2**shift numbers.
    Child child[16]

cdef struct Pool:
    # Spare nodes, linked through child 0. Their other children are zero.
    Node *first
    size_t count


cdef inline void pool_put(Pool *pool, Node *node) noexcept:
    node.child[0].node = pool.first
    pool.first = node
    pool.count += 1


cdef inline Node *pool_get(Pool *pool, uint64_t number, uint32_t shift) noexcept:
    """An empty node that covers `number`."""
    cdef Node *node = pool.first
    pool.first = node.child[0].node
    pool.count -= 1
    node.child[0].word = node.used = node.full = 0
    node.base = <uint32_t>(number >> (shift + LEVEL) << (shift + LEVEL))
    node.shift = shift
    return node


cdef inline bint pool_fill(Pool *pool, size_t count) noexcept:
    """Have at least `count` spare nodes. False if memory has run out."""
    cdef Node *node
    while pool.count < count:
        node = <Node *>PyMem_Calloc(1, sizeof(Node))
        if not node:
            return False
        pool_put(pool, node)
    return True


cdef inline void pool_trim(Pool *pool, size_t count) noexcept:
    while pool.count > count:
        PyMem_Free(pool_get(pool, 0, LEAF))


cdef inline uint64_t index_in(Node *node, uint64_t number) noexcept:
    """Which child covers `number`. It is 16 or more if the node does not cover it."""
    return (number ^ node.base) >> node.shift


cdef inline uint64_t word_for(uint64_t number) noexcept:
    """The same for a leaf that covers `number`. It need not wait for the leaf to be loaded."""
    return number >> LEAF & 15


cdef inline uint64_t start_of(Node *node, uint64_t index) noexcept:
    return node.base + (index << node.shift)


cdef inline uint64_t bit_for(uint64_t number) noexcept:
    return <uint64_t>1 << (number & 63)


cdef inline bint fills(Node *node, Node *parent) noexcept:
    """Whether a node holds every number that its place in `parent` covers."""
    return (node.full == ALL_CHILDREN) & (node.shift + LEVEL == parent.shift)


cdef inline bint contains(Node *node, uint64_t number) noexcept:
    cdef uint64_t index
    while node:
        index = index_in(node, number)
        if index >= 16:
            break
        if node.shift == LEAF:
            return node.child[index].word & bit_for(number) != 0
        node = node.child[index].node
    return False


cdef Node *new_parent(Node *node, uint64_t number, Pool *pool) noexcept:
    """The smallest node that covers both `node` and `number`, with `node` as its child."""
    cdef uint32_t shift = node.shift + LEVEL
    while (number ^ node.base) >> shift >= 16:
        shift += LEVEL
    cdef Node *parent = pool_get(pool, number, shift)
    cdef uint64_t index = index_in(parent, node.base)
    parent.child[index].node = node
    parent.used = 1 << index
    parent.full = fills(node, parent) << index
    return parent


cdef inline void add(Node **link, uint64_t number, Pool *pool) noexcept:
    cdef Node *path[MAX_DEPTH]
    cdef Node *node
    cdef uint64_t index
    cdef int depth = 0
    while True:
        node = link[0]
        if not node:
            node = link[0] = pool_get(pool, number, LEAF)
        elif index_in(node, number) >= 16:
            node = link[0] = new_parent(node, number, pool)
        index = index_in(node, number)
        node.used |= 1 << index
        if node.shift == LEAF:
            break
        path[depth] = node
        depth += 1
        link = &node.child[index].node

    node.child[index].word |= bit_for(number)
    node.full |= (node.child[index].word == UINT64_MAX) << index
    while depth:  # Stopping at the first node with room would be a branch that is hard to predict.
        depth -= 1
        path[depth].full |= fills(node, path[depth]) << index_in(path[depth], number)
        node = path[depth]


cdef inline bint remove(Node **link, uint64_t number, Pool *pool) noexcept:
    """False if the number is absent."""
    cdef Node **parent_link = NULL
    cdef Node *node
    cdef uint64_t index
    while True:
        node = link[0]
        if not node or index_in(node, number) >= 16:
            return False
        index = index_in(node, number)
        node.full &= ~(1 << index)  # If the number is absent, this bit is clear already.
        if node.shift == LEAF:
            break
        parent_link, link = link, &node.child[index].node

    index = word_for(number)
    if not node.child[index].word & bit_for(number):
        return False
    node.child[index].word ^= bit_for(number)
    node.used ^= (node.child[index].word == 0) << index
    if not node.used:
        link[0] = NULL
        pool_put(pool, node)
        if parent_link:
            forget_child(parent_link, number, pool)
    return True


cdef void forget_child(Node **link, uint64_t number, Pool *pool) noexcept:
    """The child that covered `number` is gone. If only one is left, it takes the node's place."""
    cdef Node *node = link[0]
    node.used ^= 1 << index_in(node, number)
    if not node.used & (node.used - 1):
        link[0] = node.child[lowest_bit(node.used)].node
        node.child[lowest_bit(node.used)].node = NULL
        pool_put(pool, node)


cdef inline uint64_t first_absent(Node *node, uint64_t start) noexcept:
    """The same as `next_absent`, from the start of a child that is not full."""
    cdef uint64_t index
    while node and node.base == start:
        index = lowest_bit(~<uint64_t>node.full)
        start = start_of(node, index)
        if index == 16:
            break
        if node.shift == LEAF:
            return start + lowest_bit(~node.child[index].word)
        node = node.child[index].node
    return start


cdef uint64_t next_absent(Node *node, uint64_t number) noexcept:
    """The first number from `number` on that is not in the set."""
    if not node or index_in(node, number) >= 16:
        return number
    cdef uint64_t index = index_in(node, number), bits
    if node.shift == LEAF:
        bits = ~node.child[word_for(number)].word >> (number & 63)
        if bits:
            return number + lowest_bit(bits)
    elif not node.full >> index & 1:
        number = next_absent(node.child[index].node, number)
        if number < start_of(node, index + 1):
            return number

    index += 1 + lowest_bit(~<uint64_t>node.full >> (index + 1))
    if index == 16:
        return start_of(node, index)
    if node.shift == LEAF:
        return start_of(node, index) + lowest_bit(~node.child[index].word)
    return first_absent(node.child[index].node, start_of(node, index))


cdef int64_t next_present(Node *node, uint64_t number) noexcept:
    """The first number from `number` on that is in the set, or NONE."""
    cdef uint64_t bits
    cdef int64_t found
    if not node:
        return NONE
    number = max(number, <uint64_t>node.base)
    cdef uint64_t index = index_in(node, number)
    while index < 16:
        if node.shift == LEAF:
            bits = node.child[index].word >> (number & 63)
            found = <int64_t>(number + lowest_bit(bits)) if bits else NONE
        else:
            found = next_present(node.child[index].node, number)
        if found != NONE:
            return found
        index += 1 + lowest_bit((<uint64_t>node.used | 1 << 16) >> (index + 1))
        number = start_of(node, index)
    return NONE


cdef bint copy_tree(Node *node, Node **link) noexcept:
    """False if memory has run out. What was copied by then must still be deleted."""
    cdef int index
    if not node:
        return True
    link[0] = <Node *>PyMem_Malloc(sizeof(Node))
    if not link[0]:
        return False
    link[0][0] = node[0]
    if node.shift != LEAF:
        memset(link[0].child, 0, sizeof(node.child))
        for index in range(16):
            if not copy_tree(node.child[index].node, &link[0].child[index].node):
                return False
    return True


cdef void delete_tree(Node **link) noexcept:
    cdef int index
    if link[0] and link[0].shift != LEAF:
        for index in range(16):
            delete_tree(&link[0].child[index].node)
    PyMem_Free(link[0])
    link[0] = NULL


cdef int64_t check_tree(Node *node) except -1:
    """Assert the invariants, and return how many numbers the set holds."""
    cdef int64_t total = 0, count
    cdef uint64_t index, bit
    cdef Node *child
    if not node:
        return 0
    assert node.used if node.shift == LEAF else node.used & (node.used - 1)
    for index in range(16):
        count = 0
        if node.shift == LEAF:
            for bit in range(64):
                count += node.child[index].word >> bit & 1
        else:
            child = node.child[index].node
            assert not child or (child.shift < node.shift and index_in(node, child.base) == index)
            count = check_tree(child)
        assert (node.used >> index & 1) == (count > 0)
        assert (node.full >> index & 1) == (count == <int64_t>1 << node.shift)
        total += count
    return total
