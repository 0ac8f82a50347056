"""How results look: as text, in a notebook and in charts. It knows names and numbers alone."""
