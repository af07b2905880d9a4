"""Solves a short list of contraction directly, with each set of its edges in one word."""

from .cells import asks
from .entries import CHAINS, edge_of, halves, number_of, outcome
from .scalars import Integers, int64

MOST_ENTRIES = 64

# `masks` holds the edges at each vertex, and then those that share an end with each edge.
_BESIDE = MOST_ENTRIES
MASKS = _BESIDE + 64
_DE_BRUIJN = 0x03F79D71B4CB0A89


def _beside(bit: int) -> int:
    """Return the place of an edge's neighbours. The product's top bits differ for every bit."""
    return _BESIDE + (bit * _DE_BRUIJN >> 58 & 63)


def _are_joined(masks: Integers, here: int, there: int, is_open: int) -> bool:
    """Tell whether the open edges at one vertex lead to those at another."""
    waiting, there = here & is_open, there & is_open
    unseen = is_open & ~waiting
    if there == 0:
        return False
    while waiting != 0 and waiting & there == 0:
        bit = waiting & -waiting
        found = masks[_beside(bit)] & unseen
        waiting, unseen = waiting ^ bit | found, unseen ^ found
    return waiting != 0


def solve_leaf(
    states: Integers,
    answers: Integers,
    words: Integers,
    ends: Integers,
    masks: Integers,
    start: int,
    updates: int,
    entries: int,
    chains: int,
) -> None:
    """Answer and apply the updates of a list with at most 64 entries and vertices."""
    for vertex in range(MOST_ENTRIES):
        masks[vertex] = 0
    # An edge may have several entries. Its bit is that of the last, and is kept beside its state.
    for k in range(entries):
        edge = edge_of(words[start + k])
        states[edge] = int64(states[edge]) & CHAINS | k << 2
    upper = lower = 0
    for k in range(start, start + entries):
        state = int64(states[edge_of(words[k])])
        u, v = halves(ends[k])
        masks[u] |= 1 << (state >> 2)
        masks[v] |= 1 << (state >> 2)
        upper |= (state & 1) << (state >> 2)
        lower |= (state >> 1 & 1) << (state >> 2)
    for k in range(entries):
        u, v = halves(ends[start + k])
        masks[_beside(1 << k)] = masks[u] | masks[v]
    upper, lower = upper if chains & 1 else lower, lower if chains & 2 else upper

    for k in range(start, start + updates):
        word = words[k]
        state = int64(states[edge_of(word)])
        bit, joined = 1 << (state >> 2), 0
        upper, lower = upper & ~bit, lower & ~bit
        if asks(word):
            u, v = halves(ends[k])
            if _are_joined(masks, masks[u], masks[v], lower):
                joined = CHAINS
            elif upper != lower and _are_joined(masks, masks[u], masks[v], upper):
                joined = 1
            answers[number_of(word)] |= joined & chains
        now = outcome(word, joined)
        upper, lower = upper | bit & -(now & 1), lower | bit & -(now >> 1 & 1)
        states[edge_of(word)] = state & ~chains | now & chains
    for k in range(start, start + entries):
        states[edge_of(words[k])] &= CHAINS
