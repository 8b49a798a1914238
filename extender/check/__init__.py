"""`numafit check`: the webhook's check of names, on manifests."""
