"""Tools' declarations, in every form that a catalogue or a log holds them."""
