"""Flax NNX layers. Their constructors are Paddle's, with `rngs` for those that draw weights."""
