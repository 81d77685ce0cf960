"""Every metric: those that kernels sum, those of the host, and how a user names them."""
