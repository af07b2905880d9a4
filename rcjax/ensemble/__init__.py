"""The one driver that runs many chains: batches, devices, progress and checkpoints."""
