"""Messages, masks, the ledger, the exchange, and rehearsal in one process."""
