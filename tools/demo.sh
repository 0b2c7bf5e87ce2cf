# Record a small training run, print its tables, and open memview when on a terminal
need_programs
cd "$root"
trace=build/demo.zst

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}
show memcap --force -o $trace -- python fixtures/scripts/demo.py
show memreport $trace
show memreport modules $trace --depth 4
if [[ -t 0 && -t 1 ]]; then show memview $trace; fi
