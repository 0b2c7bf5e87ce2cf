# Set-up steps that the tasks share. Each is quick when it has nothing to do.
venv=$root/.venv
export PATH=$venv/bin:$PATH

say() { echo "dev: $*" >&2; }

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2; return 1; }
}

need_packages() {
    command -v dpkg-query >/dev/null || return 0
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    quietly "${as_root[@]}" apt-get update
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}"
}

need_environment() {
    # shellcheck disable=SC2046
    need_packages $(<"$root/tools/system-packages.txt")
    cmp -s "$root/tests/requirements.txt" "$venv/requirements.txt" && return
    say "installing PyTorch and the other Python packages into .venv"
    if [[ ! -x $venv/bin/uv ]]; then
        python3 -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' \
            2>/dev/null || need_packages python3-venv python3-dev
        python3 -m venv "$venv"
        quietly "$venv/bin/python" -m pip install uv
    fi
    quietly uv pip install --python "$venv/bin/python" --compile-bytecode -r "$root/tests/requirements.txt"
    cp "$root/tests/requirements.txt" "$venv/requirements.txt"
}

# configure NAME [MESON_OPTION...] makes build/NAME.
configure() {
    local folder=$root/build/$1
    shift
    [[ -f $folder/build.ninja ]] || quietly meson setup "$folder" "$root" -Dwerror=true -Dtests=true "$@"
}

need_programs() {
    need_environment
    configure release --prefix "$venv" -Dpython=enabled
    quietly meson install -C "$root/build/release" --only-changed
}

unit_tests() {
    quietly ninja -C "$root/build/$1" meson-test-prereq
    meson test -C "$root/build/$1" --no-rebuild --print-errorlogs
}

need_stand_in() {
    need_environment
    "$root/fixtures/no_gpu/build.sh" "$venv" "$root/build/no_gpu"
}
