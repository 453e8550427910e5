"""One file for each kind of kernel. `_family.py` says what a new kind must supply."""
