# Record a Llama on the stand-in runtime, and make docs/memview.svg from memview's screen
need_programs
need_stand_in
mkdir -p "$root/build/screenshot"
cd "$root/build/screenshot"
cp "$root/fixtures/scripts/viewer/llama.py" train.py
"$root/build/no_gpu/run" memcap --force -q -- python train.py
python "$root/tests/run/support/screenshot.py" trace.zst "$root/docs/memview.svg"
