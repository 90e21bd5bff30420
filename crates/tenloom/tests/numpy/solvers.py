"""Hard problems, with SciPy's answers. solvers.rs solves the same."""

import numpy as np
from scipy import integrate, linalg, optimize
from scipy.sparse import linalg as krylov

n = 120
rng = np.random.default_rng(0)
b = rng.normal(size=n)
basis = np.linalg.qr(rng.normal(size=(n, n, 2)) @ [1, 1j])[0]


def band(values):
    return sum(value * np.eye(n, k=offset) for offset, value in values.items())


def counted(solver, a):
    steps = []
    options = {"restart": 30, "callback_type": "pr_norm"} if solver is krylov.gmres else {}
    x, info = solver(a, b, rtol=1e-10, callback=steps.append, **options)
    assert info == 0
    return x, len(steps)


def van_der_pol(_, y):
    return [y[1], 8 * (1 - y[0] ** 2) * y[1] - y[0]]


clustered = (basis * np.r_[1e-6 * np.arange(4), np.linspace(0.1, 10, n - 4)]) @ basis.conj().T
# Two chains that do not touch. The guess is in the one whose values are higher.
chains = band({-1: -1, 0: 2, 1: -1}) + np.diag(np.arange(n) < n // 2)
chains[n // 2, n // 2 - 1] = chains[n // 2 - 1, n // 2] = 0
convection = band({-1: 1.1, 0: -2, 1: 0.9})
grcar = band({-1: -1, 0: 1, 1: 1, 2: 1, 3: 1})
stiffness = band({-1: -1, 0: 2, 1: -1})
weak = 0.95 * grcar / np.linalg.norm(grcar, 2)
times = np.linspace(0, 20, 5)
rosenbrock = optimize.minimize(
    optimize.rosen, np.zeros(20), jac=optimize.rosen_der, method="L-BFGS-B", options={"gtol": 1e-8, "ftol": 0}
)
(cg, cg_steps), (gmres, gmres_steps) = counted(krylov.cg, stiffness), counted(krylov.gmres, grcar)
null = linalg.null_space(grcar[:30, :40])
np.savez(
    "solvers.npz",
    **{name: globals()[name] for name in "b clustered chains convection grcar stiffness weak times cg gmres".split()},
    steps=[cg_steps, gmres_steps, rosenbrock.nit],
    of_clustered=np.sort(krylov.eigs(clustered + np.eye(n), 4, which="SR", ncv=40)[0].real) - 1,
    of_chains=krylov.eigsh(chains, 2, which="SA")[0],
    of_convection=-np.sort(-krylov.eigs(convection, 3, which="LR")[0].real),
    of_grcar=-np.sort(-krylov.svds(grcar, 3)[1]),
    flowed=krylov.expm_multiply(20 * convection, b),
    fixed=optimize.anderson(lambda x: np.tanh(weak @ x + b) - x, b, f_tol=1e-12, alpha=1),
    minimum=rosenbrock.x,
    orbit=integrate.solve_ivp(van_der_pol, (0, 20), [2, 0], "DOP853", times, rtol=1e-12, atol=1e-12).y.T,
    root=linalg.sqrtm(grcar[:30, :30]).real,
    logarithm=linalg.logm(grcar[:30, :30]).real,
    pencil=linalg.eigvalsh(chains, stiffness),
    projector=null @ null.T,
)
