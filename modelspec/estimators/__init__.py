"""The estimation methods, in a folder for each kind. `methods.py` lists them."""
