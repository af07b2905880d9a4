"""The latent heat of the square lattice's Potts model at q = 10, against Baxter's formula."""

import math

import common
import numpy as np
import xarray as xr

import rcjax as rc

Q = 10
P_C = math.sqrt(Q) / (1 + math.sqrt(Q))
MIDDLE = -(1 + 1 / math.sqrt(Q))  # by duality, halfway between the two phases' energies per site
PHASES = ("disordered", "ordered")


def baxter_latent_heat():
    angle = math.acosh(math.sqrt(Q) / 2)
    return -2 * MIDDLE * math.tanh(angle / 2) * np.prod(np.tanh(angle * np.arange(1, 50)) ** 2)


def energy(density, side, phase):
    """Return the energy per site and the ends of its interval, within a phase or else in all."""
    # An edge whose ends agree is open with probability p, and lowers the energy by 1.
    return -np.array(density.mean("open_edges", P_C, phase=phase)[:3]) / (P_C * side**2)


def measure(full):
    rows = []
    sides = [12, 16, 24, 32] if full else [12]
    for side in sides:
        graph = rc.graphs.torus((side, side))
        density = rc.density_of_states(13, graph, Q, draws=6000 if full else 600)
        disordered, ordered = (energy(density, side, phase) for phase in PHASES)
        # The phases weigh 1 : q, up to terms that are exponentially small in the side.
        latent_heat = 2 * (MIDDLE - energy(density, side, None)) * (Q + 1) / (Q - 1)
        columns = {"disordered": disordered, "ordered": ordered, "latent_heat": latent_heat}
        row = {}
        for name, (value, *limits) in columns.items():
            low, high = sorted(limits)
            row |= {name: value, f"{name}_low": low, f"{name}_high": high}
            print(f"L = {side}, {name}: {value:.4f}  [{low:.4f}, {high:.4f}]")
        print(f"L = {side}, weight of the ordered phase: {density.weight(P_C)}")
        print(f"L = {side}, the phases weigh {Q} : 1 at p = {density.coexistence(Q)}")
        grid = np.linspace(0.2, 0.8, 241)
        law = density.law(P_C).log_probability
        row["log_law"] = "share", np.interp(grid * graph.num_edges, np.arange(len(law)), law)
        rows.append(xr.Dataset(row, {"share": grid}))
    return xr.concat(rows, xr.Variable("side", sides))


def draw(data):
    exact = baxter_latent_heat()
    print(f"Baxter: {exact:.6f}, between {MIDDLE + exact / 2:.6f} and {MIDDLE - exact / 2:.6f}")
    figure, (laws, phases, heat) = rc.plot.panels(
        3, title=f"The square torus at q = {Q} and the self-dual p (95% intervals)"
    )
    for side in data.side.values:
        log_law = data.log_law.sel(side=side)
        laws.plot(data.share, log_law - log_law.max(), label=f"$L$ = {side}")
    laws.set(xlabel="share of open edges", ylabel="log probability, from the peak", ylim=(-12, 0.5))

    for style, (phase, sign) in enumerate(zip(PHASES, (1, -1), strict=True)):
        rc.plot.estimates(phases, data, 1 / data.side, phase, style=style, label=phase)
        phases.axhline(MIDDLE + sign * exact / 2, color="k", ls="--", lw=1)
    phases.set(ylabel="energy per site", title="the mean within each phase")

    gaps = xr.Dataset(
        {
            "gap": data.disordered - data.ordered,
            "gap_low": data.disordered_low - data.ordered_high,
            "gap_high": data.disordered_high - data.ordered_low,
        }
    )
    rc.plot.estimates(heat, gaps, 1 / data.side, "gap", style=2, label="between those means")
    rc.plot.estimates(
        heat, data, 1 / data.side, "latent_heat", style=3, label="from the whole mean"
    )
    heat.axhline(exact, color="k", ls="--", lw=1, label="Baxter")
    heat.set(ylabel="latent heat per site")
    for axes in phases, heat:
        axes.set(xlabel="1 / $L$", xlim=(0, None))
    for axes in laws, phases, heat:
        axes.legend(frameon=False, fontsize="small")
    return figure


if __name__ == "__main__":
    common.run(__file__, measure, draw)
