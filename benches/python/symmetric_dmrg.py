"""Times the example `symmetric_dmrg` beside TeNPy's two-site DMRG, each in a process of its own.

    cargo build --release --example symmetric_dmrg
    python benches/python/symmetric_dmrg.py --model hubbard --sites 32 --chi 64 --sweeps 6

Both start from the same product state, truncate alike, take at most six Lanczos steps, and use no mixer.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

EXAMPLE = Path(__file__).parents[2] / "target/release/examples/symmetric_dmrg"
SWEEP = re.compile(r"sweep \d+: energy (\S+),.* ([\d.]+) s$", re.MULTILINE)


class Run(NamedTuple):
    sweeps: list[float]
    energy: float
    peak_mib: float


def run_tenpy(model_name: str, sites: int, chi: int, sweeps: int) -> None:
    """Prints a line for each sweep, as the example does."""
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.models.hubbard import FermiHubbardChain
    from tenpy.models.spins import SpinChain
    from tenpy.networks.mps import MPS

    chain = {"L": sites, "bc_MPS": "finite"}
    if model_name == "heisenberg":
        model = SpinChain(chain | {"Jx": 1.0, "Jy": 1.0, "Jz": 1.0, "conserve": "Sz"})
    else:
        model = FermiHubbardChain(chain | {"t": 1.0, "U": 4.0, "cons_N": "N", "cons_Sz": "Sz"})
    state = MPS.from_lat_product_state(model.lat, [["up"], ["down"]], allow_incommensurate=True)
    options = {
        "trunc_params": {"chi_max": chi, "svd_min": 1e-12, "trunc_cut": None},
        "lanczos_params": {"N_max": 6},
        "combine": True,
        "diag_method": "lanczos",
    }
    engine = TwoSiteDMRGEngine(state, model, options)
    for sweep in range(1, sweeps + 1):
        start = time.perf_counter()
        engine.sweep()
        seconds = time.perf_counter() - start
        print(f"sweep {sweep}: energy {engine.update_stats['E_total'][-1]:.10f}, {seconds:.3f} s")


def measure(command: list[str], environment: dict[str, str]) -> Run:
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        lines = SWEEP.findall(process.stdout.read())
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return Run([float(seconds) for _, seconds in lines], float(lines[-1][0]), usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=["heisenberg", "hubbard"], default="heisenberg")
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--chi", type=int, default=64)
    parser.add_argument("--sweeps", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--blas-threads", default="1", help="for TeNPy, whose small blocks are slower with more")
    parser.add_argument("--only-tenpy", action="store_true", help="run TeNPy in this process")
    options = parser.parse_args()
    if options.only_tenpy:
        return run_tenpy(options.model, options.sites, options.chi, options.sweeps)

    problem = [f"{word}" for name in ["model", "sites", "chi"] for word in [f"--{name}", getattr(options, name)]]
    runs: dict[str, list[Run]] = {"tenloom": [], "TeNPy": []}
    for _ in range(options.rounds):
        ours = measure([str(EXAMPLE), *problem, "--sweeps", str(options.sweeps)], {})
        # The example stops when the energy has settled.
        command = [sys.executable, __file__, *problem, "--sweeps", str(len(ours.sweeps)), "--only-tenpy"]
        runs["tenloom"].append(ours)
        runs["TeNPy"].append(measure(command, {"OMP_NUM_THREADS": options.blas_threads}))
    best = {name: min(own, key=lambda run: sum(run.sweeps)) for name, own in runs.items()}
    for name, run in best.items():
        times = " ".join(f"{seconds:.2f}" for seconds in run.sweeps)
        print(f"{name}: energy {run.energy:.10f}, {run.peak_mib:.0f} MiB, {sum(run.sweeps):.2f} s in sweeps of {times}")
    print(f"ratio of times: {sum(best['tenloom'].sweeps) / sum(best['TeNPy'].sweeps):.2f}")


if __name__ == "__main__":
    main()
