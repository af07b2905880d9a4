"""The command line and the output files that every experiment shares."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import xarray as xr


def run(script: str, measure, draw) -> None:
    """Call `measure(full)` for a Dataset and `draw(data)` for a figure, and save both."""
    parser = argparse.ArgumentParser(description=measure.__globals__["__doc__"])
    parser.add_argument("--full", action="store_true", help="run the full size, not the quick one")
    parser.add_argument("--redraw", action="store_true", help="draw the saved data again")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "output")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    stem = options.out / (Path(script).stem + ("" if options.full else "_quick"))
    if not options.redraw:
        measure(options.full).to_netcdf(f"{stem}.nc", engine="h5netcdf")
    plt.switch_backend("agg")
    draw(xr.load_dataset(f"{stem}.nc")).savefig(f"{stem}.png", dpi=110)
    print(f"saved {stem}.nc and {stem}.png")
