"""Count references to arrays without atomic instructions.

Those take two thirds of the time of a small model's density. They are needless in our code: a count
belongs to one call, or to a Python object whose kernels hold the GIL.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import config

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


def has_atomic_counts(module: Any) -> bool:
    """Whether `module` holds a copy of Numba's counters, and is not their origin."""
    linkages = {function.linkage.name for function in module.functions if function.name in _NAMES}
    return linkages == {"linkonce_odr"} and not config.DEBUG_NRT  # type: ignore[attr-defined]


def use_plain_counts(module: Any) -> None:
    counters = llvm.parse_assembly(_COUNTERS)
    counters.triple, counters.data_layout = module.triple, module.data_layout
    module.link_in(counters)
    for name in _NAMES:
        module.get_function(name).linkage = "private"
