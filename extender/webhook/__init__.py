"""The admission webhooks: hostname lengths, and opting a namespace in."""
