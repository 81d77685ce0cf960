"""Inputs of many parts, of which a row has few or all: sparse rows, tokens and vectors."""
