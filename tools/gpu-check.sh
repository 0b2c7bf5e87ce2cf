# On a real GPU: compare traces with PyTorch's counters, and measure the overhead; [--installed] [FOLDER]
if [[ ${1:-} == --installed ]]; then # the memcap and PyTorch on PATH, with no set-up and so no network
    shift
    PATH=${PATH#"$venv/bin:"}
else
    need_programs
fi
exec python "$root/tools/gpu_check.py" "${1:-$root/build/gpu-check}"
