# Starts a test command so that each runner behind it leaves a report in the folder `reports` beside this file.
# A stand-in for each runner goes first on PATH, which is how one is found behind make, npm or a script.
TRYSQUARE_HOOKS=${0%/*} TRYSQUARE_PATH=$PATH
export TRYSQUARE_HOOKS TRYSQUARE_PATH

if ! program=$(command -v "$1") || { [ -e "$program" ] && [ ! -x "$program" ]; }; then
    echo "$1: no such program" >&2
    : >"$TRYSQUARE_HOOKS/unstarted"
    exit 127
fi
for name in python python3 pytest node go cargo; do
    if program=$(command -v "$name"); then
        export "TRYSQUARE_REAL_$name=$program"
    else
        rm "$TRYSQUARE_HOOKS/bin/$name"
    fi
done
PATH=$TRYSQUARE_HOOKS/bin:$PATH
. "$TRYSQUARE_HOOKS/run.sh"
