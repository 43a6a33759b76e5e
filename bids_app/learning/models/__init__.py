"""One model a file. `registry.py` names them."""
