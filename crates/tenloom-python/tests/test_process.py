"""Threads, signals, forks and imports. A hang ends in a timeout, which is no measure of speed."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenloom as tl
from numpy.testing import assert_allclose

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")


def output_of(code):
    code = "import numpy as np, tenloom as tl\n" + code
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_gil_is_released():
    # The compiled loop ends only once this thread has written to the array that it reads.
    flag = np.zeros((64, 64))
    wait = tl.jit(lambda x: tl.while_loop(lambda y: y.max() < 1, lambda y: x @ (y + 1), x * 0))
    wait(np.ones((64, 64)))
    writer = threading.Timer(0.2, flag.fill, [1.0])
    writer.start()
    assert wait(flag).max() >= 1
    writer.join()


def test_threads_share_a_compiled_function(rng):
    gram = tl.jit(lambda x: x.T @ x)
    xs = [rng.normal(size=(n, n)) for n in range(2, 200, 5)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(xs, pool.map(gram, xs)):
            assert_allclose(found, x.T @ x, atol=1e-10)


# Each would take hours.
ENDLESS = {
    "one product": "x = np.broadcast_to(np.ones(10**9 // 8, 'f4')[:1], (2000, 10**9)); tl.einsum('ik,jk', x, x)",
    "slices": "tl.einsum('abc,ade,bdf,cef->', *[np.broadcast_to(1.0, (900,) * 3)] * 4, memory_limit=10**6)",
    "search": "tl.search_order(*[it for i in range(99) for it in ((2, 2, 2), [i, i + 1, 200 + i % 50])], time=1e4)",
    "loop": "tl.jit(lambda x: tl.while_loop(lambda x: x < 2, tl.sin, x))(1.0)",
}


@pytest.mark.parametrize("work", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_interrupts(work):
    assert output_of(f"""
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
try:
    {work}
except KeyboardInterrupt:
    print("interrupted", tl.einsum("ij,jk->", *[np.ones((300, 300))] * 2))
""") == ["interrupted", "27000000.0"]


@needs_fork
def test_forked_workers_compute_while_the_parent_does():
    assert output_of("""
import multiprocessing, threading
def work(n):
    x = tl.ones((n, n)) * 2
    tl.search_order("ab,bc,ca", (2, 2), (2, 2), (2, 2), time=0.01)
    return tl.linalg.svdvals(x @ x)[0] / n**2
def keep_busy():
    while not done.is_set():
        work(100)
work(300)
done = threading.Event()
threading.Thread(target=keep_busy).start()
with multiprocessing.get_context("fork").Pool(3) as pool:
    print(*(round(it.item()) for it in pool.map(work, [200, 300, 400])))
done.set()
""") == ["4", "4", "4"]


def test_python_exits_while_a_daemon_thread_computes():
    assert output_of("""
import threading, time
def work():
    while True:
        tl.grad(lambda x: tl.sum(x @ x))(np.ones((50, 50)))
threading.Thread(target=work, daemon=True).start()
time.sleep(0.3)
print("done")
""") == ["done"]


def test_importing_needs_only_numpy():
    assert output_of("import sys; print(*{'jax', 'torch', 'opt_einsum', 'scipy'} & set(sys.modules))") == []


@needs_fork
@pytest.mark.parametrize("transform", ["grad", "jit"])
def test_a_fork_does_not_wait_for_a_callback_that_waits_for_it(transform):
    code = f"""
import os, threading
started, forked, parent = threading.Event(), threading.Event(), os.getpid()
def square(x):
    started.set()
    if os.getpid() == parent:
        forked.wait()
    return x * x
function = tl.{transform}(square)
threading.Thread(target=function, args=[2.0]).start()
started.wait()
if os.fork() == 0:
    print(float(function(2.0)), flush=True)
    os._exit(0)
os.wait()
forked.set()
"""
    assert output_of(code) == ["4.0"]


def test_a_daemon_thread_in_a_callback_does_not_spoil_the_exit():
    code = """
import threading, time
started = threading.Event()
def forever(x):
    while True:
        started.set()
        time.sleep(1e-4)
threading.Thread(target=tl.grad(forever), args=[1.0], daemon=True).start()
print(started.wait())
"""
    assert output_of(code) == ["True"]
