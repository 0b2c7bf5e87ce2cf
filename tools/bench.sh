# Measure overhead, size and speed beside the peers; --help lists the parts
cd "$root"
need_programs
need_stand_in
exec python tests/bench/bench.py "$@"
