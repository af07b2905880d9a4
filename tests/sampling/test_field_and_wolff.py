"""The field and Wolff's dynamics, against a sum over all colourings."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import P_VALUE, assert_mean, chi_square

import rcjax as rc
from rcjax import _random
from rcjax._pytree import replace
from rcjax.dynamics.wolff import Wolff
from rcjax.engines import growth

# A doubled edge, a loop, a wired class and an isolated vertex.
GRAPH = rc.Graph([(0, 1), (0, 1), (1, 2), (2, 2), (2, 3), (3, 0)], 5, [[1, 3]])
BETA, Q, FIELD = np.array([0.3, 0.6, 0.9, 0.5, 0.2, 0.0]), 3, 0.4
MODEL = rc.Potts(GRAPH, BETA, Q, FIELD)
COLOURINGS = np.array(list(itertools.product(range(Q), repeat=5)))
KEYS = jax.random.split(jax.random.key(0), 6000)


def law(field):
    tails, heads = (COLOURINGS[:, end] for end in GRAPH.edges.T)
    weights = np.exp((tails == heads) @ BETA + field * (COLOURINGS == 0).sum(axis=1))
    weights *= COLOURINGS[:, 1] == COLOURINGS[:, 3]
    return weights / weights.sum()


def fit(colours, field):
    return chi_square(np.asarray(colours) @ Q ** np.arange(5)[::-1], law(field))


@jax.jit
def equilibrium(dynamics):
    def chain(key):
        keys, first = jax.random.split(key, 40), jnp.zeros(5, jnp.int32)
        return jax.lax.scan(lambda state, key: (dynamics.step(key, state), None), first, keys)[0]

    return jax.vmap(chain)(KEYS)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ["swendsen-wang", "potts-glauber", "wolff"])
def test_the_law_in_a_field(dynamics):
    run = rc.sample(0, MODEL, dynamics, 6000, 1, 40, configurations=True).isel(draw=0)
    assert run.field == FIELD
    assert fit(run.colours, FIELD) > P_VALUE > fit(run.colours, 0.7 * FIELD)
    share = law(FIELD) @ (COLOURINGS == 0).mean(axis=1)
    assert_mean(run.field_magnetisation, (Q * share - 1) / (Q - 1))
    agree = law(FIELD) @ np.equal(*(COLOURINGS[:, end] for end in GRAPH.edges.T))
    assert_mean(run.configuration, agree * MODEL.p)


@pytest.mark.slow
def test_the_edwards_sokal_maps_keep_the_law_in_a_field():
    colours = COLOURINGS[np.random.default_rng(0).choice(len(COLOURINGS), 6000, p=law(FIELD))]

    def there_and_back(model, key, colours):
        return rc.colour_clusters(key, model, rc.percolate_colours(key, MODEL, colours))

    for model, is_right in (MODEL, True), (rc.Potts(GRAPH, BETA, Q), False):
        again = jax.vmap(functools.partial(there_and_back, model))(KEYS, colours)
        assert (fit(again, FIELD) > P_VALUE) == is_right


@pytest.mark.slow
def test_a_traced_field_and_the_other_engine_give_the_same_colours():
    def step(field, engine):
        chain = rc.PottsGlauber(rc.Potts(GRAPH, BETA, Q, field), engine=engine)
        return jax.vmap(chain.step, (0, None))(KEYS[:50], chain.init(1))

    traced = jax.jit(step, static_argnums=1)
    np.testing.assert_array_equal(step(FIELD, "xla"), traced(FIELD, "auto"))
    with pytest.raises(Exception, match="traced"):
        jax.block_until_ready(traced(-1.0, "auto"))


TREE = rc.Potts(rc.graphs.tree(3, 2), 0.7, 2, field=0.1)


@pytest.mark.parametrize(
    "use",
    [
        *(rc.Glauber, rc.ChayesMachta, rc.Coupling, rc.exact.law, rc.exact.spectral_gap),
        *(rc.exact.coupling_time, rc.tree.log_partition, rc.tree.edge_marginals),
        lambda model: rc.coupling_times(0, model, 2),
        lambda model: rc.perfect_samples(0, model, 2),
        lambda model: rc.tree.samples(0, model, 2),
        lambda model: rc.tree.block_coupling_times(0, model, 2),
        lambda model: rc.sample(0, model, "glauber"),
        lambda model: rc.sample(0, model, rc.Glauber(rc.Potts(model.graph, 0.7, 2))),
        lambda model: rc.sample(0, model, rc.SwendsenWang(rc.Potts(model.graph, 0.7, 2))),
    ],
)
def test_whatever_does_not_support_a_field_refuses_it(use):
    with pytest.raises(ValueError, match="field"):
        use(TREE)


@pytest.mark.slow
def test_runs_with_and_without_a_field_are_never_taken_for_each_other(tmp_path):
    plain, path = rc.Potts(TREE.graph, 0.7, 2, field=0), tmp_path / "run.nc"
    pulled = rc.sample(0, TREE, draws=30, out=path)
    with pytest.raises(ValueError, match="in a field"):
        rc.sample(0, plain, draws=60, out=path)
    free = rc.sample(1, plain, draws=30)
    assert free.identical(rc.sample(1, rc.RandomCluster(TREE.graph, plain.p, 2), draws=30))
    with pytest.raises(ValueError, match="differ in field"):
        rc.reweight([free, pulled], p=0.5)
    with pytest.raises(ValueError, match="field"):
        rc.Potts(TREE.graph, 0.7, 2, field=-1)


def test_wolff_is_exact_and_its_wrong_versions_are_not():
    wolff = Wolff(MODEL, updates=3)
    assert fit(equilibrium(wolff), FIELD) > P_VALUE
    for part in "chances", "pinning":
        weaker = wolff.bonds._replace(**{part: getattr(wolff.bonds, part) // np.uint64(2)})
        assert fit(equilibrium(replace(wolff, bonds=weaker)), FIELD) < P_VALUE


@rc.pytree
class UntilEnoughChange:
    """The biased way to make a sweep."""

    single: Wolff

    def step(self, key, colours):
        def update(carry, key):
            old, changed = carry
            new = jnp.where(changed < 3, self.single.step(key, old), old)
            return (new, changed + (new != old).sum()), None

        return jax.lax.scan(update, (colours, jnp.int64(0)), jax.random.split(key, 8))[0][0]


@pytest.mark.slow
def test_stopping_by_the_flipped_sizes_would_be_seen_as_biased():
    single = Wolff(rc.Potts(GRAPH, BETA, Q), updates=1)
    assert fit(equilibrium(replace(single, updates=3)), 0) > P_VALUE
    assert fit(equilibrium(UntilEnoughChange(single)), 0) < P_VALUE


@pytest.mark.slow
def test_wolff_is_ergodic_where_every_update_is_one_vertex():
    run = rc.sample(0, rc.Potts(GRAPH, 0, 2), "wolff", 1, 2000, configurations=True)
    assert len(np.unique(run.colours[0], axis=0)) == 2**4


def test_the_kernel_reads_the_shared_stream_and_only_what_its_cluster_needs(monkeypatch):
    key, read = jax.random.key(3), []
    bits = growth.bits
    monkeypatch.setattr(growth, "bits", lambda *words: read.append(bits(*words)) or read[-1])
    bonds = Wolff(rc.Potts(rc.graphs.torus((40, 40)), 0.4, 100), updates=1).bonds
    colours, seed = np.zeros(1600, np.int32), np.asarray(jax.random.bits(key, (2,), jnp.uint64))
    arrays = map(np.ravel, (*bonds, [100, 1], seed))
    with np.errstate(over="ignore"):
        growth.grow(colours, np.empty(1601, np.int32), *arrays)
    assert 2 < len(read) == 2 + 4 * np.count_nonzero(colours) < 200
    np.testing.assert_array_equal(read, _random.bits(key, np.arange(len(read))))
