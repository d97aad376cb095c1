# cython: language_level=3, binding=True, freethreading_compatible=True
"""The limit for any allocator: two native methods that do nothing."""


cdef class EmptyCalls:
    def __init__(self, size, num_banks=8, *, reuse="lowest"):
        pass

    def alloc(self, among=None):
        return 0

    def free(self, id):
        pass
