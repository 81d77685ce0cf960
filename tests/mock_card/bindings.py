"""Pointing the C functions that `cuda.bindings` exports to CuPy at the methods of a `Driver`."""

import atexit
import ctypes as c
import inspect
from contextlib import suppress

from cuda.bindings import cydriver, cyruntime

from tests.mock_card.driver import CudaError, Status

_capsule_name = c.PYFUNCTYPE(c.c_void_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_new_capsule = c.PYFUNCTYPE(c.py_object, *[c.c_void_p] * 3)(("PyCapsule_New", c.pythonapi))


def redirect(driver):
    """Cython modules read these tables when they are imported, so CuPy must be imported later."""
    has_exited = []
    atexit.register(has_exited.append, True)
    for table in (cyruntime.__pyx_capi__, cydriver.__pyx_capi__):
        for name, capsule in [*table.items()]:
            if name.startswith("cu"):
                function = _c_function(driver, name, has_exited)
                # CuPy frees memory until the interpreter's very end, so these must never go.
                c.pythonapi.Py_IncRef(c.py_object((function, capsule)))
                address = c.cast(function, c.c_void_p)
                table[name] = _new_capsule(address, _capsule_name(capsule), None)


def check_redirection(driver):
    import cupy

    with suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.runtime.getDeviceCount()
    if not driver.calls:
        raise RuntimeError(
            f"CuPy {cupy.__version__} does not call CUDA through cuda.bindings, as 14.3 does, so "
            "it cannot be given a mock card."
        )


def _c_function(driver, name, has_exited):
    def lacking():
        raise CudaError(Status.cudaErrorNotSupported, f"the mock driver lacks {name}")

    method, calls = getattr(driver, name, lacking), driver.calls

    def call(*arguments):
        if has_exited:
            return 0
        calls[name] += 1
        try:
            return method(*arguments) or 0
        except CudaError as error:
            status, reason = error.args
        except Exception as error:  # it cannot pass through C
            status, reason = Status.cudaErrorUnknown, f"{type(error).__name__} in {name}: {error}"
        driver.note_error(status, reason)
        return status

    types = dict(inspect.get_annotations(method))
    return c.CFUNCTYPE(types.pop("return", c.c_int), *types.values())(call)
