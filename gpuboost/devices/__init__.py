"""This package decides which device trains. It finds the cards, and checks each before use."""
