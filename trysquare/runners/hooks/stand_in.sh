#!/bin/sh
# Stands on PATH under a runner's name, and runs the real program with what makes it report.
eval "program=\$TRYSQUARE_REAL_${0##*/}"
# A version manager may look the name up again and come back here. It then gets the PATH that it knows.
if [ "$TRYSQUARE_SEEN" = "$$ $program" ]; then
    PATH=$TRYSQUARE_PATH
    exec "$program" "$@"
fi
export TRYSQUARE_SEEN="$$ $program"
set -- "$program" "$@"
. "$TRYSQUARE_HOOKS/run.sh"
