"""Steps dynamics on one another's states, and on damaged ones. `test_states.py` runs this."""

import itertools

import jax
import numpy as np

import rcjax as rc
from rcjax.dynamics import registry

GRAPHS = [
    rc.graphs.tree(3, 2),
    rc.graphs.tree(3, 2, boundary="free"),
    rc.Graph([(v, (v + 1) % 6) for v in range(6)], 7, [[0, 3]]),  # the trees' size
    rc.graphs.torus((3, 3)),
]
MODELS = [rc.RandomCluster(graph, 0.7, q) for graph in GRAPHS for q in (2, 600)]
COMPLETE = [(7, 3.0, 2), (7, 6.0, 7), (5, 3.5, 2), (18, 4.0, 2)]


def chains():
    for model, name in itertools.product(MODELS, registry.ON_GRAPH):
        yield registry.load(registry.ON_GRAPH, name)(model)
    yield from map(rc.Coupling, MODELS)
    for model, name in itertools.product(COMPLETE, registry.ON_COMPLETE_GRAPH):
        chain = registry.load(registry.ON_COMPLETE_GRAPH, name)(*model)
        yield chain
        yield from [chain.coupled()] if hasattr(chain, "coupled") and model[0] == 7 else []


def damaged(rng, state):
    """Overwrite some integers of a state that is plain arrays, and so open to a user's edits."""

    def damage(leaf):
        leaf = np.asarray(leaf)
        wild = rng.choice([-1, -(2**30), 2**30, 5, 70_000], leaf.shape).astype(leaf.dtype)
        return np.where(rng.random(leaf.shape) < 0.3, wild, leaf)

    return jax.tree.map(damage, state) if isinstance(state, tuple | jax.Array) else state


def main():
    rng, everything = np.random.default_rng(0), list(chains())
    states = [chain.step(1, chain.step(0, chain.init())) for chain in everything]
    stepped = refused = 0
    for chain, own in zip(everything, states, strict=True):
        strangers = [states[k] for k in rng.choice(len(states), 2)]
        # States of the same shapes are the dangerous ones, and need no more compiling.
        shapes = jax.tree.flatten(jax.tree.map(lambda a: (a.shape, str(a.dtype)), own))
        alike = [
            state
            for state in states
            if jax.tree.flatten(jax.tree.map(lambda a: (a.shape, str(a.dtype)), state)) == shapes
        ]
        for state in [*strangers, *alike, *(damaged(rng, own) for _ in range(3))]:
            try:
                jax.block_until_ready(chain.step(2, state))
                stepped += 1
            except (TypeError, ValueError, jax.errors.JaxRuntimeError) as error:
                assert "state" in str(error) or "room" in str(error), error  # noqa: PT017
                refused += 1
    print(stepped, refused)


if __name__ == "__main__":
    main()
