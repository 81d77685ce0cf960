"""From encoded rows to raw outputs, on the CPU or on the card that holds them."""
