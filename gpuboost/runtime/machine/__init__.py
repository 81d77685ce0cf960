"""Operations of the CPU that Numba does not spell."""
