"""The algorithm of the example `dmrg`, in NumPy.

Every contraction is one matrix product over axes that are adjacent in memory, so nothing large is transposed
within the Lanczos steps.
"""

import numpy as np

LANCZOS_STEPS = 6
TOLERANCE = 5.8e-11  # Where `eigsh` stops by default.


def operator():
    one, z, up = np.eye(2), np.diag([0.5, -0.5]), np.array([[0, 0.5**0.5], [0, 0]])
    w = np.zeros((5, 5, 2, 2))
    w[0, :4] = one, up, up.T, z
    w[1:, 4] = up.T, up, z, one
    return w


def lanczos(h, guess):
    basis, small = np.empty((LANCZOS_STEPS, guess.size)), np.zeros((LANCZOS_STEPS, LANCZOS_STEPS))
    np.divide(guess, np.sqrt(guess @ guess), out=basis[0])
    for i in range(LANCZOS_STEPS):
        following = h(basis[i])
        small[i, i] = following @ basis[i]
        first = max(i - 1, 0)
        following -= small[i, first : i + 1] @ basis[first : i + 1]
        length = np.sqrt(following @ following)
        values, vectors = np.linalg.eigh(small[: i + 1, : i + 1])
        if i + 1 == LANCZOS_STEPS or length * abs(vectors[i, 0]) <= TOLERANCE * abs(values[0]):
            return values[0], vectors[:, 0] @ basis[: i + 1]
        small[i + 1, i] = length
        np.multiply(following, 1 / length, out=basis[i + 1])


class Chain:
    def __init__(self, sites, bond):
        self.bond, self.sites, self.environments = bond, [], [np.eye(5)[0].reshape(1, 5, 1)]
        self.use(operator())
        for site in sites:
            q, r = np.linalg.qr(site.reshape(-1, site.shape[2]))
            self.sites.append((q * np.sign(np.diag(r))).reshape(site.shape))
            self.environments.append(self.grow(self.environments[-1], self.sites[-1]))
        self.environments[-1] = np.eye(5)[4].reshape(1, 5, 1)
        self.mirror()

    def use(self, w):
        self.w = w
        self.of_site = np.einsum("pqus->uqps", w).reshape(10, 10)
        self.of_pair = np.einsum("pqus,qrvt->uvrpst", w, w).reshape(20, 20)

    def mirror(self):
        self.sites = [np.ascontiguousarray(site.T) for site in reversed(self.sites)]
        self.environments.reverse()
        self.use(self.w.swapaxes(0, 1))

    def grow(self, environment, site):
        m, _, n = site.shape
        x = self.of_site @ (environment.reshape(-1, m) @ site.reshape(m, -1)).reshape(m, 10, n)
        return (site.reshape(-1, n).T @ x.reshape(2 * m, -1)).reshape(n, 5, n)

    def step(self, i):
        (a, b), left, right = self.sites[i : i + 2], self.environments[i], self.environments[i + 2]
        m, n = a.shape[0], b.shape[2]
        rows, columns = left.reshape(-1, m), right.reshape(n, -1).T

        def h(x):
            x = self.of_pair @ (rows @ x.reshape(m, -1)).reshape(m, 20, n)
            return (x.reshape(4 * m, -1) @ columns).ravel()

        energy, pair = lanczos(h, (a.reshape(2 * m, -1) @ b.reshape(-1, 2 * n)).ravel())
        u, s, vh = np.linalg.svd(pair.reshape(2 * m, -1), full_matrices=False)
        self.sites[i] = u[:, : self.bond].reshape(m, 2, -1).copy()
        self.sites[i + 1] = (s[: self.bond, None] * vh[: self.bond]).reshape(-1, 2, n)
        self.environments[i + 1] = self.grow(left, self.sites[i])
        return energy

    def sweep(self):
        for _ in range(2):
            energies = [self.step(i) for i in range(len(self.sites) - 1)]
            self.mirror()
        return energies[len(self.sites) // 2]
