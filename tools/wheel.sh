# Build a wheel that carries its libraries into dist/, and try it in a clean environment
cd "$root"
need_environment
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

quietly uv venv --python "$venv/bin/python" "$scratch/tools"
quietly uv pip install --python "$scratch/tools/bin/python" auditwheel patchelf wheel
# Linked statically, the programs stay programs: auditwheel would put a Python script in front of any that it patched.
quietly uv build --wheel --python "$venv/bin/python" --no-build-isolation --out-dir "$scratch/plain" \
    --config-setting setup-args=--prefer-static

# The licences of those libraries ask that their notices go with every copy.
quietly "$scratch/tools/bin/wheel" unpack --dest "$scratch/unpacked" "$scratch"/plain/*.whl
notices=$(echo "$scratch"/unpacked/*/*.dist-info)/licenses
for package in libzstd-dev zlib1g-dev libyaml-dev libyajl-dev libncurses-dev; do
    install -D -m 644 "/usr/share/doc/$package/copyright" "$notices/${package%-dev}"
done
quietly "$scratch/tools/bin/wheel" pack --dest-dir "$scratch/plain" "$scratch"/unpacked/*
rm -rf dist
PATH=$scratch/tools/bin:$PATH quietly auditwheel repair --wheel-dir dist "$scratch"/plain/*.whl

# The main job, outside the checkout, from a new environment that has nothing else but PyTorch.
try_install() {
    local environment=$scratch/$1
    quietly uv venv --python "$venv/bin/python" "$environment"
    quietly uv pip install --python "$environment/bin/python" "$(grep '^torch==' tests/requirements.txt)" "$2"
    cp fixtures/scripts/{demo,models}.py "$environment"
    (
        cd "$environment"
        export PATH=$environment/bin:/usr/bin:/bin
        quietly memcap -- python demo.py
        memreport modules trace.zst --depth 4 | grep -q layers
        quietly memview --version
    )
    say "the install from $1 records and reports"
}
try_install wheel dist/*.whl
try_install git "memcap @ git+file://$root"
ls dist/*.whl
