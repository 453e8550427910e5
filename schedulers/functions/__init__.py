"""`as_function`: a pipeline as a function of arrays, and as an operation of torch or JAX."""
