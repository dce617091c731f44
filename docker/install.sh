#!/bin/sh
# install.sh PACKAGE PREFIX: install into a new environment, and compile the kernels there.
set -eu
python3 -m venv "$2"
"$2/bin/pip" install --quiet --no-cache-dir "$1"
NUMBA_CACHE_DIR="$2/kernels" "$2/bin/python" -I -m lmsstream.kernel.precompile
# On another kind of processor the kernels are compiled again, and kept here.
chmod -R a+rwX "$2/kernels"
