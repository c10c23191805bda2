"""Traces, from any tracer.

`spans.py` gives every format's spans the same shape, `attributes.py` reads what a span says, and
`tree.py` turns each trace's spans into its model calls. `twins.py` joins calls that were traced
twice.
"""
