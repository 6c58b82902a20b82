"""The value and derivatives of one model's log-likelihood on one site's arrays."""
