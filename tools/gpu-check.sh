# On a real GPU: compare traces with PyTorch's counters, and measure the overhead; keeps them in [FOLDER]
need_programs
exec python "$root/tools/gpu_check.py" "${1:-$root/build/gpu-check}"
