"""The checks of `numafit doctor`. Each yields findings, and each finding has its fix."""
