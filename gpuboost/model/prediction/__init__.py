"""Computes raw outputs from encoded rows, on the CPU or on the GPU that holds them."""
