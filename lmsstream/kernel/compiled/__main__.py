"""Print one kernel's machine code, in hexadecimal. `kernel.native` runs this."""

import sys

from lmsstream.kernel.compiled.jit import machine_code
from lmsstream.kernel.native import target_machine

name, *kinds = sys.argv[1:]
print("\n" + machine_code(name, kinds, target_machine()).hex())
