"""Names that the evaluation's driver shares with the rest. It runs in Harbor's environment, so this imports nothing."""

BUBBLEWRAP = ("bubblewrap", "bubblewrap-system")
"""The sandboxes that are ours, and not Harbor's."""
DELAY = "endpoint-delay.txt"
"""In a trial's folder: why a time limit, if one was reached, is not the model's failure."""
