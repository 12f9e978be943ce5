"""The arrays that kernels read a plain graph from."""
