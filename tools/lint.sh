# Check formatting, run the linters and the type checker; --fix reformats first
cd "$root"
need_packages clang-format clang-tidy
need_programs
sources() { git ls-files --cached --others --exclude-standard "$@"; }

if [[ ${1:-} == --fix ]]; then
    sources '*.c' '*.h' | xargs clang-format -i
    ruff format --quiet
    ruff check --quiet --fix
fi
sources '*.c' '*.h' | xargs clang-format --dry-run --Werror
ruff format --check
ruff check
mypy
quietly ninja -C build/release all meson-test-prereq # -Wall -Wextra -Werror

cuda_headers=$(echo "$venv"/lib/python*/site-packages/nvidia/cu*/include/cuda_runtime_api.h)
sources '*.c' | xargs -P "$(nproc)" -n 8 clang-tidy --quiet -p build/release \
    --extra-arg=-isystem"${cuda_headers%/*}" --extra-arg=-fno-caret-diagnostics
