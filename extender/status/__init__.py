"""What operators see of the ledger: the zone map and the gauges."""
