# Runs "$@" with the variables and the options that make a runner report. The two other scripts end in this one.
if [ "${1##*/}" = env ] && [ "${2#-}" = "$2" ]; then
    shift
    while [ "${1#*=}" != "$1" ]; do
        export "$1"
        shift
    done
fi

# These are added again for each program, since a recipe may have set them anew.
case $PYTHONPATH in *"$TRYSQUARE_HOOKS"*) ;; *)
    export PYTHONPATH="$TRYSQUARE_HOOKS/python${PYTHONPATH:+:$PYTHONPATH}"
esac
case $NODE_OPTIONS in *"$TRYSQUARE_HOOKS"*) ;; *)
    export NODE_OPTIONS="--require \"$TRYSQUARE_HOOKS/node_preload.cjs\" $NODE_OPTIONS"
esac
# pytest expands the variables in this path itself. The family xunit1 has each test's file.
case $PYTEST_ADDOPTS in *TRYSQUARE_HOOKS*) ;; *)
    PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml=\$TRYSQUARE_HOOKS/reports/\$TRYSQUARE_PYTHON.junit"
    export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -o junit_family=xunit1 --continue-on-collection-errors --maxfail=0"
esac

program=$(command -v "$1") || program=$1
shift
case $program in "$TRYSQUARE_HOOKS"/*) exec "$program" "$@" ;; esac

case "${program##*/} $* " in
"node --test "* | "node "*" --test "*)
    PATH=$TRYSQUARE_PATH
    # Node wants a destination for each reporter once there are two.
    case " $*" in
    *" --test-reporter-destination"*) ;;
    *" --test-reporter"*) set -- --test-reporter-destination=stdout "$@" ;;
    *) set -- --test-reporter=spec --test-reporter-destination=stdout "$@" ;;
    esac
    set -- --test-reporter="$TRYSQUARE_HOOKS/node_reporter.cjs" --test-reporter-destination=stderr "$@"
    ;;
"go test "*)
    PATH=$TRYSQUARE_PATH
    shift
    "$program" test -json "$@" >"$TRYSQUARE_HOOKS/reports/$$.go"
    code=$?
    cat "$TRYSQUARE_HOOKS/reports/$$.go"
    exit $code
    ;;
"cargo test "* | "cargo "[+-]*" test "*)
    PATH=$TRYSQUARE_PATH
    : >"$TRYSQUARE_HOOKS/started"
    runner="target.'cfg(all())'.runner=['sh', '$TRYSQUARE_HOOKS/libtest.sh']"
    case " $* " in *" --no-fail-fast "*) go_on= ;; *) go_on=--no-fail-fast ;; esac
    found=
    for word; do
        shift
        set -- "$@" "$word"
        if [ "$word" = test ] && [ -z "$found" ]; then
            found=yes
            set -- "$@" --config "$runner" $go_on
        fi
    done
    ;;
esac
exec "$program" "$@"
