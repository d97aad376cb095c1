# These are native stand-ins for the allocators' most frequent methods.
#
# Calling the engine from a Python method would add a Python call to every allocation. So each
# function here wraps a Python method: it serves the plain call that succeeds, and hands every
# other call to that method, which checks the arguments and words the error.
#
# They are Cython functions, which bind as Python functions do. Methods written against the C API
# are a little faster, but break `weakref.WeakMethod` and `copy.deepcopy` of a bound method.
# Cython checks the type of `self` only where it is declared, and a wrong one would crash.


cdef class EngineOwner:
    """This is the base of `BankAllocator` and `Ida`."""

    cdef Engine engine  # It is None until `__init__` has run.

    cdef inline Engine get_engine(self):
        with cython.critical_section(self):
            return self.engine

    @property
    def _engine(self):
        engine = self.get_engine()
        if engine is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute '_engine'")
        return engine

    @_engine.setter
    def _engine(self, Engine engine not None):
        with cython.critical_section(self):
            self.engine = engine


def wrap_alloc(method):
    def alloc(EngineOwner self not None, among=None):
        cdef Engine engine = self.get_engine()
        banks = PyList_AsTuple(among) if PyList_CheckExact(among) else among
        if engine is not None and (banks is None or PyTuple_CheckExact(banks)):
            with cython.critical_section(engine):
                id = alloc_or_none(engine.a, <tuple>banks)
            if id is not None:
                return id
        return method(self, among)

    return alloc


def wrap_ida_alloc(method):
    def alloc(EngineOwner self not None):
        cdef Engine engine = self.get_engine()
        if engine is not None:
            with cython.critical_section(engine):
                id = alloc_or_none(engine.a, None)
            if id is not None:
                return id
        return method(self)

    return alloc


def wrap_alloc_range(method):
    def alloc_range(EngineOwner self not None, min, max):
        cdef Engine engine = self.get_engine()
        if engine is not None:
            with cython.critical_section(engine):
                id = alloc_range_or_none(engine.a, min, max)
            if id is not None:
                return id
        return method(self, min, max)

    return alloc_range


def wrap_free(method):
    def free(EngineOwner self not None, id):
        cdef Engine engine = self.get_engine()
        if engine is not None:
            with cython.critical_section(engine):
                if bankalloc_free(engine.a, as_id(id)) == 0:
                    return None
        return method(self, id)

    return free


def wrap_free_many(method):
    def free_many(EngineOwner self not None, ids):
        cdef Engine engine = self.get_engine()
        # The engine gets a copy of the list, which no other thread can change.
        if engine is not None and PyList_CheckExact(ids) and engine.free_many(ids[:]) == NONE:
            return None
        return method(self, ids)

    return free_many


def wrap_retire(method):
    def retire(EngineOwner self not None, id):
        cdef Engine engine = self.get_engine()
        if engine is not None:
            with cython.critical_section(engine):
                if succeeded(bankalloc_retire(engine.a, as_id(id))):
                    return None
        return method(self, id)

    return retire


def wrap_claim(method):
    def claim(EngineOwner self not None, id):
        cdef Engine engine = self.get_engine()
        if engine is not None:
            with cython.critical_section(engine):
                if succeeded(bankalloc_claim(engine.a, as_id(id))):
                    return id
        return method(self, id)

    return claim


WRAPPERS = {
    "BankAllocator.alloc": wrap_alloc,
    "BankAllocator.free": wrap_free,
    "BankAllocator.free_many": wrap_free_many,
    "BankAllocator.retire": wrap_retire,
    "BankAllocator.claim": wrap_claim,
    "Ida.alloc": wrap_ida_alloc,
    "Ida.alloc_range": wrap_alloc_range,
    "Ida.free": wrap_free,
}


def fast_path(method):
    """Replace a method by its native stand-in, with the same name, signature and docstring."""
    return wraps(method)(WRAPPERS[method.__qualname__](method))
