# Try the capture tests with the oldest and the newest supported Python and PyTorch; or: PYTHON TORCH_REQUIREMENT
need_environment

# Prints the path of that Python, such as 3.10, with its headers.
find_python() {
    local candidate made=$root/build/versions/python$1
    for candidate in "$(command -v "python$1" || true)" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python \
        "$made/bin/python"; do
        "$candidate" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null &&
            echo "$candidate" && return
    done
    command -v micromamba >/dev/null || { say "Python $1 is not on PATH or in pyenv, and there is no micromamba"; return 1; }
    quietly micromamba create -y -p "$made" -c conda-forge "python=$1" && echo "$made/bin/python"
}

try_pair() {
    local folder=$root/build/versions/$1 python
    if [[ ! -x $folder/bin/python ]]; then
        python=$(find_python "$1") && quietly uv venv --python "$python" "$folder" || return
    fi
    say "installing $2 for Python $1 into ${folder#"$root"/}"
    quietly uv pip install --python "$folder/bin/python" --upgrade-package torch "$2" numpy pytest setuptools || return
    printf "[binaries]\npython = '%s'\n" "$folder/bin/python" >"$folder/native.ini"
    [[ -f $folder/build/build.ninja ]] ||
        quietly meson setup "$folder/build" "$root" --native-file "$folder/native.ini" --prefix "$folder" \
            -Dpython=enabled -Dcuda=disabled -Dwerror=true -Doptimization=0 || return
    quietly meson install -C "$folder/build" --only-changed || return
    "$folder/bin/python" -c 'import platform, torch; print("Python", platform.python_version(), "PyTorch", torch.__version__)'
    # The stand-in runtime is built for the main environment's PyTorch, so these are the tests on CPU.
    (cd "$root" && "$folder/bin/python" -m pytest -q -p no:cacheprovider tests/run/capture/test_capture_{unchanged,loops,roles,processes,saves}.py)
}

if (($#)); then
    try_pair "$1" "${2:-torch}"
else
    failed=0
    try_pair 3.10 'torch==2.4.*' || failed=1
    try_pair 3.14 torch || failed=1
    exit $failed
fi
