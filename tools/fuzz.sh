# Fuzz each parser under ASan and UBSan: [SECONDS [TARGET...]]; with no time, a quick run with a fixed seed
cd "$root"
need_packages clang libclang-rt-dev
need_environment
seconds=${1:-}
targets=("${@:2}")
((${#targets[@]})) || targets=(trace pickle profiler config)

CC=clang configure fuzz -Dfuzz=true -Dwerror=false -Dbuildtype=debug -Doptimization=1 -Db_lundef=false \
    -Db_sanitize=address,undefined \
    -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION'
quietly ninja -C build/fuzz tests/fuzz/trace_seed "${targets[@]/#/tests/fuzz/}"

seeds=build/fuzz/seeds
mkdir -p "$seeds"/{trace,pickle,profiler,config}
build/fuzz/tests/fuzz/trace_seed "$seeds"/trace/{packed,bare}
python tests/run/support/handmade_dumps.py "$seeds"
cp fixtures/scripts/profiling/*.yaml "$seeds/config"

for target in "${targets[@]}"; do
    corpus=build/fuzz/corpus/$target # what a long run finds is where the next one starts
    options=(-max_total_time="$seconds")
    if [[ -z $seconds ]]; then
        corpus=build/fuzz/corpus/quick
        rm -rf "$corpus"
        options=(-seed=1 -runs=2000 -max_total_time=3)
    fi
    mkdir -p "$corpus"
    log=build/fuzz/$target.log
    "build/fuzz/tests/fuzz/$target" "${options[@]}" -max_len=8192 -timeout=30 -rss_limit_mb=2048 \
        -artifact_prefix="build/fuzz/$target-" "$corpus" "$seeds/$target" >"$log" 2>&1 || { tail -n 60 "$log"; exit 1; }
    say "$target: $(tail -n 1 "$log")"
done
