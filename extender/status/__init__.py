"""What operators see of the cache: the zone map and the gauges."""
