# Runs one of cargo's test programs with libtest's JSON report, under a first line that names its sources.
# Doctests, and programs with a harness of their own, run as they are and count by their exit code.
case " $* " in *" --format"*) exec "$@" ;; esac
[ -f "$1.d" ] && grep -q RUST_TEST_THREADS "$1" || exec "$@"

report=$TRYSQUARE_HOOKS/reports/$$.libtest
head -n 1 "$1.d" >"$report"
# The format is unstable. The variable unlocks it for this program alone, so the build stays as it was.
RUSTC_BOOTSTRAP=1 "$@" -Z unstable-options --format json >>"$report"
code=$?
tail -n +2 "$report"
exit $code
