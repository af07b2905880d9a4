"""`rcjax check`: whether this installation works, and on what."""

import typer

from .._formats import table


def command() -> None:
    """List versions and devices, test the kernels, and time the main job."""
    from .. import selftest

    def section(heading: str, rows: list[tuple[str, str]]) -> None:
        typer.echo(f"{heading}\n{table(rows, '<', indent=2)}\n")

    devices = selftest.devices()
    section("Versions", list(selftest.versions().items()))
    section("Devices", [(device.device_kind, selftest.describe(device)) for device in devices])

    rows, wrong = [], []
    for name, against, equal in selftest.comparisons():
        verdict = f"{'equals' if equal else 'DIFFERS from'} {against}"
        rows.append((name, verdict if against else "runs; it has no second form on a CPU"))
        wrong += [] if equal else [name]
    section(f"The compiled engine on {devices[0].device_kind}", rows)

    speeds = [(device.device_kind, f"{selftest.speed(device):.2g}") for device in devices]
    section("Pair-updates per second, 4,096 pairs on the wired tree of height 10", speeds)
    if wrong:
        raise ValueError(f"the compiled engine is wrong on this device for {', '.join(wrong)}")
    if fault := selftest.gpu_fault():
        raise ValueError(fault)
    typer.echo("All is well.")
