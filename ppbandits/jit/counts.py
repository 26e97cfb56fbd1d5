"""Count references to arrays without atomic instructions.

Those take two thirds of the time of a small model's density. They are needless in our code: a count
belongs to one call, or to a Python object whose kernels hold the GIL.
"""

import llvmlite.binding as llvm
from numba.core import config
from numba.core.codegen import JITCodeLibrary

_NAMES = "NRT_incref", "NRT_decref"
# The count is the first word of Numba's MemInfo, and a borrowed array has none.
_COUNTERS = """
declare void @NRT_MemInfo_call_dtor(ptr)

define void @NRT_incref(ptr %info) {
  %borrowed = icmp eq ptr %info, null
  br i1 %borrowed, label %done, label %count
count:
  %old = load i64, ptr %info
  %new = add i64 %old, 1
  store i64 %new, ptr %info
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %info) {
  %borrowed = icmp eq ptr %info, null
  br i1 %borrowed, label %done, label %count
count:
  %old = load i64, ptr %info
  %new = sub i64 %old, 1
  store i64 %new, ptr %info
  %unused = icmp eq i64 %new, 0
  br i1 %unused, label %free, label %done
free:
  call void @NRT_MemInfo_call_dtor(ptr %info)
  br label %done
done:
  ret void
}
"""


class PlainCounts(JITCodeLibrary):
    """Swaps the counters in a library's own machine code, once it is optimised."""

    def _finalize_final_module(self) -> None:
        module = self._final_module
        # Numba's runtime, which defines the counters for all other code, may be compiled here too.
        linkages = {f.linkage.name for f in module.functions if f.name in _NAMES}
        if linkages == {"linkonce_odr"} and not config.DEBUG_NRT:  # type: ignore[attr-defined]
            # Callers link a copy with Numba's counters, which its optimiser knows how to drop.
            self._finalized = True
            if self._get_module_for_linking() is module:
                self._shared_module = module.clone()
            self._finalized = False
            counters = llvm.parse_assembly(_COUNTERS)
            counters.triple, counters.data_layout = module.triple, module.data_layout
            module.link_in(counters)
            for name in _NAMES:
                module.get_function(name).linkage = "private"
        super()._finalize_final_module()
