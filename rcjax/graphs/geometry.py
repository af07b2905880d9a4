"""Where the vertices and edges of a periodic lattice lie."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np


class Bond(NamedTuple):
    """An edge that every cell has: from its site `tail` to the site `head` of another cell."""

    tail: int
    head: int
    step: tuple[int, ...]  # from the first cell to the other


@dataclasses.dataclass(frozen=True, eq=False)
class Geometry:
    """A periodic lattice in d dimensions, whose edges have length 1. It is `graph.geometry`.

    Cells are numbered in C order. Vertices go by cell and then by site, and edges by cell and then
    by bond. The arrays with a row per vertex or edge are computed each time that they are read.

    Attributes:
        periods: the number of cells along each axis.
        vectors: shape (d, d); row a leads from a cell to the next along axis a.
        sites: shape (vertices per cell, d); each vertex's place in its cell, in units of `vectors`.
        bonds: the edges that start in one cell.
    """

    periods: tuple[int, ...]
    vectors: np.ndarray
    sites: np.ndarray
    bonds: tuple[Bond, ...]

    @property
    def num_cells(self) -> int:
        """The product of the periods."""
        return math.prod(self.periods)

    @property
    def cells(self) -> np.ndarray:
        """Each vertex's cell: int32, shape (n, d), from 0 to the period less 1."""
        grid = np.indices(self.periods, np.int32).reshape(len(self.periods), -1).T
        return np.repeat(grid, len(self.sites), axis=0)

    @property
    def coordinates(self) -> np.ndarray:
        """Each vertex's place in units of `vectors`: shape (n, d).

        The longest wave along axis a has the phase 2π · coordinates[:, a] / periods[a].
        """
        return self.cells + np.tile(self.sites, (self.num_cells, 1))

    @property
    def positions(self) -> np.ndarray:
        """Each vertex's Cartesian position: shape (n, d)."""
        return self.coordinates @ self.vectors

    @property
    def steps(self) -> np.ndarray:
        """The cells from each edge's first end to its second, not wrapped: int32, shape (m, d).

        Around a cycle they add up to the periods times its winding numbers. That holds for the
        loops and doubled edges of sides 1 and 2 too, whose ends do not tell which way they go.
        """
        return np.tile(np.array([bond.step for bond in self.bonds], np.int32), (self.num_cells, 1))

    @property
    def windings(self) -> np.ndarray:
        """How each edge crosses the seam of each axis: int32, shape (m, d), with −1, 0 or 1."""
        starts = np.repeat(self.cells[:: len(self.sites)], len(self.bonds), axis=0)
        return (starts + self.steps) // np.array(self.periods, np.int32)

    @property
    def displacements(self) -> np.ndarray:
        """The Cartesian vector from each edge's first end to its second: shape (m, d)."""
        in_cells = [
            self.sites[bond.head] + bond.step - self.sites[bond.tail] for bond in self.bonds
        ]
        return np.tile(np.array(in_cells) @ self.vectors, (self.num_cells, 1))
