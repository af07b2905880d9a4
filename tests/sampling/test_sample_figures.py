"""Figures show the data that they are given, and text stays text."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import rcjax as rc
from rcjax.plot.positions import place

TEX = r"$\nonsense{$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("draw", ["traces", "histograms"])
def test_each_start_has_a_histogram_of_mass_one(draw):
    values = np.array([[1, 2, 2, 3], [7, 8, np.nan, np.nan]])
    run = xr.Dataset({TEX: (("chain", "draw"), values)}, {"start": ("chain", ["open", "closed"])})
    figure = getattr(rc.plot, draw)(run, title=TEX)
    figure.savefig(io.BytesIO(), dpi=30)
    low, high = (patch.get_data() for patch in figure.axes[-1].patches)
    assert low.values.tolist() == [0.25, 0.5, 0.25, 0, 0, 0, 0, 0]
    assert high.values.tolist() == [0, 0, 0, 0, 0, 0, 0.5, 0.5]
    assert [text.get_text() for text in figure.legends[0].texts] == ["open start", "closed start"]
    with pytest.raises(ValueError, match="names must be"):
        getattr(rc.plot, draw)(run, "energy")


@pytest.mark.parametrize("graph", [rc.graphs.torus((3, 5)), rc.graphs.box((4, 3), "wired")])
def test_lattices_are_drawn_with_unit_edges(graph):
    points, vectors = place(graph)
    assert len(np.unique(points, axis=0)) == graph.num_vertices
    assert (np.abs(vectors).sum(axis=1) == 1).all()


def test_trees_are_drawn_by_depth():
    graph = rc.graphs.tree(4, 3)
    points, _ = place(graph)
    assert np.hypot(*points.T) == pytest.approx(rc.graphs.depths(graph))
    assert len(np.unique(points.round(6), axis=0)) == graph.num_vertices


@pytest.mark.parametrize("colours", [None, [299, 299, 4, 4]])
def test_a_configuration(colours):
    graph = rc.Graph([(0, 1), (0, 1), (2, 2), (1, 2)], 4, [[2, 3]], labels=[TEX, "b", "c", "d"])
    figure = rc.plot.configuration(graph, [1, 1, 1, 0], colours, title=TEX)
    figure.savefig(io.BytesIO(), dpi=30)
    closed, opened = (lines.get_segments() for lines in figure.axes[0].collections[:2])
    assert (len(closed), len(np.unique(opened, axis=0))) == (2, 6)
    assert [text.get_text() for text in figure.axes[0].texts] == [TEX, "b", "c", "d"]


def test_the_theory_figures_have_both_names():
    assert rc.plot.tree_recursion is rc.tree.plot_recursion
    assert rc.plot.mean_field_landscape is rc.mean_field.plot_landscape


def test_a_large_graph_needs_positions():
    graph = rc.graphs.torus((9, 9, 9))
    with pytest.raises(ValueError, match="pass positions"):
        rc.plot.configuration(graph, "open")
    with pytest.raises(ValueError, match=r"shape \(729, 2\)"):
        rc.plot.configuration(graph, "open", positions=np.zeros((729, 3)))
