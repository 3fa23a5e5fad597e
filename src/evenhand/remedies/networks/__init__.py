"""The parts of the remedy `multitask` that the reproductions share. Only `findings` imports without PyTorch."""
