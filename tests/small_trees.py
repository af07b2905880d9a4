"""Small trees and unicyclic graphs, and their laws by enumeration."""

import numpy as np

import rcjax as rc

HARD_CASES = [(1e-12, 3), (1 - 1e-12, 1e12), (0.5, 1e-12), (0.5, 1e30), (1e-9, 1e-9)]


def path(edges, wired=()):
    return rc.Graph(np.c_[np.arange(edges), np.arange(edges) + 1], edges + 1, wired)


def random_model(rng, cycle, n=7):
    """Any numbering, orientation and boundary, with some frozen edges. A tree if cycle is 0."""
    edges = [(v, (v + 1) % cycle) for v in range(cycle)]
    edges += [(v, rng.integers(v)) for v in range(max(cycle, 1), n)]
    edges = rng.permuted(rng.permutation(rng.permutation(n)[np.array(edges)]), axis=1)
    graph = rc.Graph(edges, n).with_boundary(rng.random(n) < rng.choice([0.1, 0.4, 0.6]))
    p = np.clip(rng.uniform(-0.15, 1.3, len(edges)), 0, 1)
    return rc.RandomCluster(graph, p, rng.choice([0.3, 1, 2.5, 20]))


def outcomes(configurations):
    """Number configurations as `Enumeration` does."""
    configurations = np.asarray(configurations)
    return configurations @ (1 << np.arange(configurations.shape[-1]))


class Enumeration:
    """Sums over all configurations. They take complex p and q, for derivatives."""

    def __init__(self, graph):
        m, n = graph.num_edges, graph.num_vertices
        self.open = (np.arange(2**m)[:, None] >> np.arange(m) & 1).astype(bool)
        labels = np.tile(np.where(graph.wiring < 0, np.arange(n), -1), (2**m, 1))
        for is_open, ends in zip(self.open.T, graph.edges, strict=True):
            low, high = np.sort(labels[:, ends]).T[..., None]
            labels = np.where(is_open[:, None] & (labels == high), low, labels)
        self.connected = labels < 0
        self.clusters = (labels == np.arange(n)).sum(axis=1) + self.connected.any(axis=1)

    def weights(self, p, q):
        return np.where(self.open, p, 1 - p).prod(axis=1) * (1.0 * q) ** self.clusters

    def law(self, p, q):
        return self.weights(p, q) / self.weights(p, q).sum()

    def answers(self, p, q):
        """log Z, the edge marginals and the connection probabilities, in one array."""
        law = self.law(p, q)
        return np.r_[np.log(self.weights(p, q).sum()), law @ self.open, law @ self.connected]
