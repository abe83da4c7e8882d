"""The framework under every op: specs, primitives, autodiff, kernel choice and sharding."""
