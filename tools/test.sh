# Run every test; with arguments, only pytest, which is given them
cd "$root"
need_packages chromium man-db tmux zsh zstd
need_programs
need_stand_in
(($#)) && exec pytest "$@"

configure sanitized -Dbuildtype=debug -Db_sanitize=address,undefined \
    -Dc_args=-fno-sanitize-recover=all
for build in release sanitized; do
    quietly ninja -C build/$build meson-test-prereq
    meson test -C build/$build --no-rebuild --print-errorlogs
done
"$root/dev" fuzz
pytest --numprocesses auto --dist loadfile --durations 10
