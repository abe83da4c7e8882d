"""The command `python -m jsparse.tune`. The name `jsparse.tune` is the function."""
