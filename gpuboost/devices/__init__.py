"""Which device trains: finding the cards, and proving each before its first fit."""
