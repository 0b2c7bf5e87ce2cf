# Run the tests, but for those of ./dev slow; with arguments, only pytest, which is given them
cd "$root"
need_packages chromium man-db tmux zsh zstd
need_programs
need_stand_in
(($#)) && exec pytest "$@"

unit_tests release
pytest --numprocesses auto --dist loadfile --durations 10 -m 'not slow'
