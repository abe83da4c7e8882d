"""One JAX primitive per op: infer-meta, lowerings and batching. Raw buffers in and out."""
