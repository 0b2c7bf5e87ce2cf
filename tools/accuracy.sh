# Compare memreport whatif with real reruns, and print the table in docs/whatif.md
cd "$root"
need_programs
need_stand_in
exec python fixtures/scripts/whatif/accuracy.py build/accuracy "$@"
