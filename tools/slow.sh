# Run the tests that do not fit into CI: sanitizers, a short fuzz run, and the longest reruns
cd "$root"
need_environment
configure sanitized -Dbuildtype=debug -Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all
unit_tests sanitized
"$root/dev" fuzz
"$root/dev" test --numprocesses auto --dist loadfile --durations 10 -m slow
