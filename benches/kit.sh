#!/usr/bin/env bash
# Tests tenloom's GPU backends and measures its speed on this machine, in under 9 minutes.
#
# Usage: run.sh [FOLDER]
#
# The report goes to FOLDER/report.md. The variable PYTHON names the interpreter that has PyTorch and JAX.
set -uo pipefail

kit=$(cd "$(dirname "$0")" && pwd)
report=${1:-.}/report.md
python=${PYTHON:-python3}
cores=$(env -u OMP_NUM_THREADS nproc)
status=0

# Both are in seconds. The sections share the first, and one that overruns by the second is killed.
limit=500
grace=10

scaling_cases=matmul256,matmul2048,tccg01,tccg13,tccg31,hptt01,hptt31,batch-8x8,gelu,softmax,gravity,attention,sort,mlp,svd512

mkdir -p "$(dirname "$report")" && : >"$report" || exit 2
scratch=$(mktemp -d) || exit 2
trap 'rm -rf "$scratch"' EXIT
cp -R "$kit/bin" "$scratch" && gunzip -r "$scratch/bin" && chmod -R u+x "$scratch/bin" || exit 2
export TMPDIR=$scratch XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$scratch}
export TENLOOM_CUDA_CACHE=$scratch/kernels

# PyTorch and JAX bring NVIDIA's libraries as wheels, where the loader does not look by itself.
query='import nvidia, pathlib; print(*(p for root in nvidia.__path__ for p in pathlib.Path(root).glob("*/lib")), sep=":")'
wheels=$(timeout -k 2 10 "$python" -c "$query" 2>/dev/null) && export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$wheels

# With an NVIDIA GPU, the CUDA tests must run on it, and may not fall back on their emulator.
timeout -k 2 10 nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU' && export TENLOOM_CUDA=required

# section PERCENT TITLE COMMAND...: the command gets this share of the time that is left, in $seconds.
section() {
    local start=$SECONDS seconds=$(((limit - SECONDS) * $1 / 100))
    printf '\n## %s\n\n' "$2"
    if ((seconds < 1)); then
        echo "Cut for time: all of it."
        return
    fi
    : >"$scratch/errors"
    "${@:3}" 2>"$scratch/errors"
    case $? in
        0) ;;
        124 | 137) printf '\nCut for time: the rest of this section.\n' ;;
        *) printf '\n**This section failed.**\n' && status=1 ;;
    esac
    if [[ -s $scratch/errors ]]; then
        printf '\nIts messages:\n\n'
        awk 'NF && !seen[$0]++ && ++count <= 100 { print "    " substr($0, 1, 400) }' "$scratch/errors"
    fi
    printf '\nThis took %d of its %d seconds.\n' $((SECONDS - start)) "$seconds"
}

machine() {
    echo "- commit: $(cat "$kit/commit")"
    echo "- date: $(date -u +'%F %R UTC')"
    echo "- system: $(uname -srm)"
    echo "- processor:$(grep -m 1 'model name' /proc/cpuinfo | cut -d : -f 2), $cores core(s)"
    echo "- memory: $(awk '/MemTotal/ { printf "%.0f GiB", $2 / 1024 / 1024 }' /proc/meminfo)"
    echo "- load: $(cut -d ' ' -f 1-3 /proc/loadavg)"
    for library in numpy torch jax; do
        local query="from importlib.metadata import version; print(version('$library'))"
        echo "- $library: $(timeout -k 2 $((seconds / 3)) "$python" -c "$query" 2>/dev/null || echo missing)"
    done
}

gpu_tests() {
    local end=$((SECONDS + seconds)) log=$scratch/log outcome=0 programs
    # The smallest go first, since they end soonest and pass on the rest of their time.
    mapfile -t programs < <(ls -Sr "$scratch"/bin/tests/*)
    local left=${#programs[@]}
    for program in "${programs[@]}"; do
        timeout -k 2 $((end > SECONDS ? (end - SECONDS) / left + 1 : 1)) "$program" --nocapture --color never --skip emulated:: \
            --test-threads $((cores < 2 ? 2 : cores > 16 ? 16 : cores)) >"$log" 2>"$log.errors"
        case $? in 0 | 124 | 137) ;; *) outcome=1 ;; esac
        left=$((left - 1))
        cat "$log.errors" >&2
        echo "- ${program##*/}: $(grep -c '^test .* ok$' "$log") passed"
        grep -q '^skipped: ' "$log.errors" && echo "  - There is no adapter, so the tests that need one did nothing."
        grep -q '^emulated: ' "$log.errors" && echo "  - There is no NVIDIA GPU, so these ran on the emulator."
        sed -n 's/^test \(.*\) \.\.\. FAILED$/  - Failed: \1/p' "$log" | grep . && outcome=1
        for name in $("$program" --list --skip emulated:: | sed -n 's/: test$//p'); do
            grep -q "^test $name .*\.\.\. ." "$log" || echo "  - Not finished: $name"
        done
    done
    return $outcome
}

peers() {
    timeout -k 2 $((seconds + grace)) "$scratch/bin/peers" --python "$python" --scripts "$kit/python" \
        --threads "$cores" --rounds 2 --seconds "$seconds" "$@"
}

{
    echo "# tenloom on $(uname -n)"
    echo
    echo "A ratio is tenloom's time over that of the column, so below 1 tenloom is faster. Under scaling it is a speed-up."
    section 5 "Machine" machine
    section 35 "GPU tests" gpu_tests
    if [[ -v TENLOOM_CUDA ]]; then
        section 45 "CUDA" peers --device cuda fused permutations contractions matmul networks
    fi
    section 18 "GPU" peers --device gpu
    section 17 "Scaling" peers --scaling "$scaling_cases"
    section 85 "CPU" peers --against torch,jax \
        fused gradients matmul contractions permutations kinds families scans imported shapes shuffled prepare prepare-gradients
    section 100 "CPU, eager calls" peers --against numpy,torch,jax small factors dmrg
    printf '\nIn all this took %d seconds.\n' $SECONDS
    exit $status
} | tee "$report"
