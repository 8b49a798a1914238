"""The validating admission webhook for hostname lengths."""
