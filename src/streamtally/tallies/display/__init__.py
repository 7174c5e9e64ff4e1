"""What a tally shows of itself: reports, dataframes, notebook HTML and plots.

These modules take plain values and import no tally. pandas and plotly load on first use.
"""
