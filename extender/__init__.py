"""All of numafit's input and output. The decisions are in `policies`."""
