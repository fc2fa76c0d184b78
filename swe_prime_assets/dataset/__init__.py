"""From runs and scored segments to token ids with labels.

`chat` renders a run and finds its turns, `tokens` encodes it and keeps each step's span, and `masks` labels the spans
of the selected steps. The other modules serve these three, or write, check and read back the rows.
"""
