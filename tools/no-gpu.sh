# Run a command on the stand-in CUDA runtime; NO_GPU_MIB is its capacity
(($#)) || { say "usage: ./dev no-gpu COMMAND..."; exit 2; }
[[ -x $venv/bin/memcap ]] || need_programs
need_stand_in
exec "$root/build/no_gpu/run" "$@"
